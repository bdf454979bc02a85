"""Keywords and titles: what they say, whose words they may hold, and that they are steady."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from streamproc import StreamClusterer
from streamproc.engine.merge.keywords import samples
from streamproc.engine.merge.keywords.ranking import unique_titles
from streamproc.engine.merge.keywords.templates import template
from streamproc.engine.merge.keywords.words import words
from streamproc.engine.messages import CAPTION_END, LEAF_SAMPLE, CellRows
from streamproc.engine.texts import Texts

FILLERS = [f"filler{number}" for number in range(30)]


def add(model, rng, name, centre, texts):
    ids = [f"{name}-{row}" for row in range(len(texts))]
    texts = [f"Please, my {text} {rng.choice(FILLERS)}!" for text in texts]
    model.upsert(ids, rng.normal(centre, 1, (len(ids), 2)), texts=texts)
    return ids


def record_of(model, ids):
    return model.clusters[Counter(model.labels(ids).tolist()).most_common(1)[0][0]]


def leaves_of(weights, captions):
    """With only the columns that sampling reads."""
    joined = Texts.from_bytes([b"".join(text.encode() + CAPTION_END for text in own) for own in captions])
    columns = {"uids": np.arange(len(weights)), "weights": np.array(weights, float), "captions": joined}
    return CellRows(
        **dict.fromkeys(CellRows.__struct_fields__) | columns | {"clusters": np.zeros(len(weights), np.int32)}
    )


@pytest.mark.parametrize("shards", [1, 4])
def test_keywords_are_what_members_share_and_others_lack(rng, shards):
    model = StreamClusterer(shards=shards)
    bills = add(model, rng, "a", 0, ["order bill"] * 120 + ["order bills overdue"] * 78 + ["paycheck Smith"] * 2)
    add(model, rng, "b", 30, ["order parcel"] * 200)
    events = model.refresh().events
    record = record_of(model, bills)
    assert record.keywords[0] == "bill" and "overdue" in record.keywords[:3]
    assert not {"bills", "please", "my", "paycheck", "smith"} & set(record.keywords)
    assert record.title == ", ".join(record.keywords[:3])
    assert {event.cluster: (event.keywords, event.title) for event in events} == {
        cluster: (record.keywords, record.title) for cluster, record in model.clusters.items()
    }


def test_they_follow_deletes_and_rewrites_and_are_saved(rng, tmp_path):
    model = StreamClusterer(shards=2)
    early, late = add(model, rng, "early", 0, ["invoice"] * 300), add(model, rng, "late", 0, ["receipt"] * 100)
    model.refresh()
    assert record_of(model, late).keywords[:2] == ["invoice", "receipt"]
    model.save(tmp_path / "model")
    model = StreamClusterer.load(tmp_path / "model")
    model.delete(early)
    model.refresh()
    assert record_of(model, late).keywords[0] == "receipt" and "invoice" not in record_of(model, late).title
    add(model, rng, "late", 0, ["voucher"] * 100)
    model.refresh()
    assert record_of(model, late).keywords[0] == "voucher" and "receipt" not in record_of(model, late).keywords


def test_titles_stay_while_equally_common_words_take_turns_to_lead(rng):
    model, titles = StreamClusterer(shards=2, max_points=1200), []
    for turn in range(20):
        for centre in 0, 30:
            texts = [" ".join(f"{word}{centre}" for word in "abc" if rng.random() < 0.7) for _ in range(150)]
            add(model, rng, f"{turn}-{centre}", centre, texts)
        model.refresh()
        titles += [(cluster, record.title) for cluster, record in model.clusters.items()]
    assert len(set(titles)) <= 4  # of the two clusters; each has six orders


def test_themes_have_the_words_of_their_clusters(rng):
    model = StreamClusterer()
    for number in range(9):
        theme, place = divmod(number, 3)
        add(model, rng, number, (300 * theme, 20 * place), [f"area{theme} topic{number}"] * 40)
    model.refresh()
    assert sorted(theme.keywords[0] for theme in model.themes.values()) == ["area0", "area1", "area2"]
    for theme in model.themes.values():
        for record in map(model.clusters.get, theme.clusters):
            assert record.keywords[0].startswith("topic") and record.keywords[1] == theme.keywords[0]
            assert record.theme_title == theme.title == ", ".join(theme.keywords[:3])


def test_plain_vectors_have_none(rng):
    [record] = StreamClusterer().fit(rng.normal(size=(200, 2))).clusters.values()
    assert (record.keywords, record.title) == ([], None)


def test_a_leaf_sends_a_few_of_its_own_members_from_all_through_the_stream(rng):
    model = StreamClusterer(max_leaves=64)
    model.upsert(range(20_000), rng.normal(size=(20_000, 2)), texts=list(map(str, range(20_000))))
    model.refresh()
    leaves = model._shards[0].summary().cells
    drawn = [list(map(int, each.split(CAPTION_END)[:-1])) for each in leaves.captions.to_bytes()]
    assert list(map(len, drawn)) == np.minimum(leaves.weights, LEAF_SAMPLE).tolist()
    assert all(set(model.labels(rows)) == {label} for rows, label in zip(drawn, leaves.clusters, strict=True))
    full = np.concatenate([rows for rows in drawn if len(rows) == LEAF_SAMPLE])
    assert len(set(full)) == len(full) and 0.35 < np.mean(full < 10_000) < 0.65 and 0.35 < np.mean(full % 2) < 0.65


def test_a_heavy_leaf_counts_for_its_members_beside_many_light_ones():
    leaves = leaves_of([900] + [1] * 300, [["heavy"] * LEAF_SAMPLE] + [["light"]] * 300)
    counts = Counter(samples.fair_samples(leaves, leaves.clusters)[0])
    assert counts["heavy"] == LEAF_SAMPLE and counts["light"] in (2, 3, 4)


def test_the_captions_read_are_bounded_with_5000_clusters():
    leaves = leaves_of([50] * 40_000, [["text"] * LEAF_SAMPLE] * 40_000)
    sizes = list(map(len, samples.fair_samples(leaves, (np.arange(40_000) // 8).astype(np.int32)).values()))
    assert len(sizes) == 5000 and min(sizes) >= LEAF_SAMPLE and sum(sizes) < 1.01 * samples.ALL_SAMPLES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RT @anna: #Flood at https://t.co/x1 &amp; I can't call bo@example.org", "flood call"),
        ("Cafe\u0301 ÜBER Ошибка_502", "café über ошибка 502"),
        ("मेरा बिल", "मेरा बिल"),
        ("退款申请ok", "退款 款申 申请 ok"),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == set(expected.split())


def test_no_two_titles_are_alike_and_the_holder_keeps_its_own():
    wishes = {1: ["a", "a, b"], 2: ["a", "a, b"], 3: ["a"], 4: [], 5: ["a"], 0: ["cluster 4"]}
    titles = {3: "a", 1: "a, b", 2: "a (cluster 2)", 5: "a (cluster 5)", 0: "cluster 4", 4: "cluster 4 (4)"}
    assert unique_titles(wishes, {3: "a", 2: "gone"}, "cluster") == titles


def test_a_template_has_a_wildcard_where_lines_differ():
    assert template(["user bo left <*>", "user al left <*>"]) == "user <*> left <*>"
    assert template(["closed by peer", "closed by remote host peer", "closed by a peer"]) == "closed by <*> peer"


def test_a_log_cluster_is_titled_by_its_template():
    lines = [f"2024-03-01 10:00:{second:02} INFO Sent {second * 7} bytes to 10.0.0.{second}" for second in range(50)]
    model = StreamClusterer(embedder="log", shards=2).fit(lines + ["2024-03-01 10:01:00 ERROR Disk is full"] * 20)
    assert {record.title for record in model.clusters.values()} == {"Sent <*> bytes to <*>", "Disk is full"}


def test_spellings_of_a_name_are_titled_by_the_words_they_share():
    names = ["Acme Widgets Ltd", "ACME widgets ltd.", "Zenith Bakery Oslo", "Zenith Bakery, Oslo"]
    titles = {record.title for record in StreamClusterer(embedder="chars").fit(names).clusters.values()}
    assert titles == {"acme, ltd, widgets", "bakery, oslo, zenith"}


def test_a_table_has_what_sets_each_cluster_apart(rng):
    large = np.arange(1500) % 5 == 0
    table = pd.DataFrame(
        {
            "plan": np.where(large, "large", "free"),
            "revenue": np.exp(rng.normal(2 + 6 * large, 0.4)),
            "age": rng.normal(40, 5, 1500),
            "region": rng.choice(["EU", "US"], 1500, p=[0.7, 0.3]),
            "currency": "euro",
        }
    )
    model = StreamClusterer(standardize=True, shards=2).fit(table)
    assert set(record_of(model, np.flatnonzero(large)).keywords) == {"revenue high", "plan = large"}
    assert "plan = free" in record_of(model, np.flatnonzero(~large)).title


def test_merged_templates_with_no_common_word_are_titled_by_keywords():
    model = StreamClusterer(embedder="log").fit(["Disk nearly full", "Connection refused upstream"] * 20)
    model.merge_clusters(model.clusters)
    model.refresh()
    [record] = model.clusters.values()
    assert record.title == ", ".join(record.keywords[:3]) != ""
