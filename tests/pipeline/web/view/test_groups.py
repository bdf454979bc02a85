"""Tenants that share one space, on two real workers: over HTTP, on the command line and in Chromium."""

import json
import re
import shlex
import uuid
from collections import Counter
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from streamproc.pipeline.producer import PointProducer
from tests import commands
from tests.cli.conftest import shell  # noqa: F401
from tests.pipeline.web.view.stage import open_page
from tests.pipeline.workers import Output, Workers
from tests.support import call, eventually

START, DAY = 1_728_000_000, 86_400
LARGE, SMALL, GONE = "acme", "=<b>Süd</b> & co #1", "closed"
TINY = [f"shop {number:03}" for number in range(105)]
# Each tenant's blobs, their points, their scale, and a word that only its texts have.
TENANTS = {LARGE: (12, 50, 1.0, "anvil"), SMALL: (3, 60, 0.01, "brezel")} | dict.fromkeys(TINY, (1, 2, 1.0, "sweets"))


def records_of(tenant, blobs, size, scale, word, time):
    """By id. The last point of a tenant with several blobs is an outlier."""
    places, rng = np.arange(blobs * size) % blobs, np.random.default_rng(0)
    vectors = np.c_[20 * (places % 3), 200 * (places // 3), 0 * places] + rng.normal(size=(len(places), 3))
    vectors = scale * np.r_[vectors, np.full((int(blobs > 1), 3), -5000)]
    return {
        f"{tenant}/{row}": {"vector": vector, "tenant": tenant, "text": f"order of {word}", "time": time + row}
        for row, vector in enumerate(vectors.tolist())
    }


@pytest.fixture(scope="module")
def service(broker):
    app = f"groups-{uuid.uuid4().hex[:8]}"
    options = "--features", "vector", "--dimensions", "3", "--group-by", "tenant", "--keep", "text", "--window", "1d"
    early = records_of(GONE, 2, 30, 1.0, "dust", START)
    live = {at: one for name, shape in TENANTS.items() for at, one in records_of(name, *shape, START + 3 * DAY).items()}
    with Workers(broker, app, *options, "--shards", "2", forked=True) as workers:
        started = [workers.start(), workers.start()]
        eventually(lambda: [len(worker.series("shard_points")) for worker in started] == [1, 1], 120)
        with Output(broker, app) as output:
            labels = {}
            for records in early, live:
                with PointProducer(broker, app) as producer:
                    producer.upsert_records(list(records), list(records.values()))
                labels |= output.settle(len(records)).labels
            clusters = {name: [at for at, one in output.clusters.items() if one["group"] == name] for name in TENANTS}
            assert (len(clusters[LARGE]), len(clusters[SMALL])) == (12, 3)
            yield SimpleNamespace(
                where=f"--broker {broker} --app {app}",
                urls=[worker.url for worker in started],
                labels=labels,
                times={name: record["time"] for name, record in (early | live).items()},
                clusters={name: sorted(own) for name, own in clusters.items()},
            )


def asking(url):
    return lambda path, body=None, method=None, **query: call(url, f"{path}?{urlencode(query)}", body, method)


def labelled(service, group, cluster):
    return {name for name, label in service.labels.items() if (label["group"], label["cluster"]) == (group, cluster)}


def daily_counts(service):
    return Counter((one["group"], one["cluster"], service.times[at] // DAY * DAY) for at, one in service.labels.items())


@pytest.mark.parametrize("worker", [0, 1])
def test_each_list_has_all_of_one_group_and_nothing_of_another(service, worker):
    ask, own, other = asking(service.urls[worker]), service.clusters[SMALL], service.clusters[LARGE][0]

    def get(path, **query):
        reply = ask(path, **query)
        assert reply.status == 200, reply.text
        return reply.json()

    first = get("/groups")
    rest = get("/groups", after=first["next"])
    assert [one["group"] for one in first["groups"] + rest["groups"]] == sorted(TENANTS) and rest["next"] is None
    [found] = get("/groups", search="CO sud")["groups"]
    outliers = labelled(service, SMALL, -1)
    assert f"{SMALL}/180" in outliers
    assert [found[name] for name in ("group", "points", "clusters", "outliers")] == [SMALL, 181, 3, len(outliers)]

    assert [one["cluster"] for one in get("/clusters", group=SMALL)] == own
    assert {one["group"] for one in get("/themes", group=LARGE)} == {LARGE} and get("/themes", group=SMALL) == []
    assert {one["group"] for one in get("/events", group=SMALL)} == {SMALL}
    assert get("/clusters", ended="true", group=SMALL) == get("/clusters", group="nobody") == []
    assert {(one["group"], one["id"]) for one in get("/outliers", group=SMALL)["members"]} == {
        (SMALL, name) for name in outliers
    }
    assert {LARGE, SMALL} <= {one["group"] for one in get("/outliers", limit=1000)["members"]}
    assert get("/outliers", group="nobody")["members"] == get("/counts", group="nobody") == []
    values = get("/clusters/-1/breakdown", by="text", group=SMALL)["values"]
    assert values == [{"value": "order of brezel", "count": len(outliers)}]
    point = get("/points/acme/600")
    assert point["group"] == LARGE and point["nearest"] in service.clusters[LARGE]

    rows = get("/counts")
    assert {(row["group"], row["cluster"], row["start"]): row["count"] for row in rows} == daily_counts(service)
    for group in SMALL, GONE:
        assert get("/counts", group=group) == [row for row in rows if row["group"] == group]
    assert get("/counts", cluster=-1) == [row for row in rows if row["cluster"] == -1]
    assert get("/counts", cluster=other, group=SMALL) == []
    until = START + 3 * DAY + 240  # by then SMALL's points have stopped, which is no rise of the others
    rises = get("/trends", every=60, until=until)["clusters"]
    for group in LARGE, SMALL:
        alone = get("/trends", every=60, until=until, group=group)["clusters"]
        assert len(alone) == len(service.clusters[group]) and alone == [row for row in rises if row["group"] == group]

    theme = get(f"/clusters/{other}")["theme"]
    for path in f"/clusters/{other}", f"/clusters/{other}/members", f"/themes/{theme}", "/points/acme/0":
        assert (ask(path, group=LARGE).status, ask(path, group=SMALL).status) == (200, 404)
    assert ask(f"/clusters/{other}", {"name": "mine"}, "PUT", group=SMALL).status == 404
    assert (
        get("/view/names", clusters=other, group=SMALL) == {} and get("/view/point", id="acme/0", group=SMALL) is None
    )
    assert {name for name, *_ in get("/view/plot", group=TINY[0])["points"]} == {f"{TINY[0]}/0", f"{TINY[0]}/1"}
    assert ask("/view/plot").status == 400 and "group is empty" in ask("/clusters", group="").json()["error"]


@pytest.mark.parametrize("worker", [0, 1])
def test_a_point_is_predicted_by_its_own_group(service, worker):
    ask, origin = asking(service.urls[worker]), {"vector": [0, 0, 0]}
    found = ask("/predict", [origin | {"tenant": name} for name in (SMALL, "nobody", LARGE)]).json()
    assert [(one["group"], one["cluster"]) for one in found] == [
        (SMALL, service.labels[f"{SMALL}/0"]["cluster"]),
        ("nobody", -1),
        (LARGE, service.labels["acme/0"]["cluster"]),
    ]
    assert (found[1]["nearest"], found[1]["model"]) == (None, 0)
    far = ask("/predict", {"vector": [0, 200, 0]}, group=SMALL).json()  # the middle of one of LARGE's clusters
    assert far["cluster"] == -1 and far["nearest"] in service.clusters[SMALL]
    refused = ask("/predict", origin)
    assert refused.status == 400 and re.search(r'"tenant".*missing.*\?group=NAME', refused.json()["error"])


def test_the_commands_list_one_group(service, shell):  # noqa: F811
    def run(command, group=None, code=0):
        return shell(
            f"streamproc {command} {service.where}" + f" --group {shlex.quote(group or '')}" * bool(group), code
        )

    groups = run("groups").rows
    assert [(row["group"], row["points"]) for row in groups[:2]] == [(LARGE, "601"), (f"'{SMALL}", "181")]
    assert len(groups) == len(TENANTS) and len(run("groups --search 'shop 10'").rows) == 6
    status = run("status").out
    assert f"groups    {len(TENANTS)}," in status and len(status.splitlines()) < 45
    status = run("status", SMALL).out
    assert "points    181," in status and "clusters  3" in status and "anvil" not in status
    report = json.loads(run("status --json", SMALL).out)
    assert [one["cluster"] for one in report["clusters"]] == service.clusters[SMALL]
    assert json.loads(run("status --ended --json", SMALL).out)["ended"] == []
    counts = {(row["group"], int(row["cluster"]), START): int(row["count"]) for row in run("counts", GONE).rows}
    assert counts == {key: count for key, count in daily_counts(service).items() if key[0] == GONE}
    assert {(row["group"], row["type"]) for row in run("history", GONE).rows} == {(GONE, "born"), (GONE, "died")}
    outliers = shell(f"streamproc members {service.where} --group {LARGE} -- -1").rows
    assert {(row["group"], row["id"]) for row in outliers} == {(LARGE, name) for name in labelled(service, LARGE, -1)}
    assert {row["id"] for row in run("labels", SMALL).rows} == {f"'{SMALL}/{row}" for row in range(181)}
    assert "has no points" in run("status", "acne").out and "has no points" not in status
    assert "is empty" in run("counts --group ''", code=1).err


@pytest.mark.system("chromium")
def test_the_page_shows_the_chosen_group_alone(service, browser):
    with open_page(browser, service.urls[0] + "/") as page:
        expect(page.locator("#groups li")).to_have_count(100)
        expect(page.locator("#groups strong").first).to_have_text(LARGE)
        expect(page.locator("#picture")).to_be_hidden()
        page.click(".pager >> text=Next")
        expect(page.locator("#groups strong")).to_have_text(TINY[-7:])
        page.fill("#search", "sud")
        expect(page.locator("#groups strong")).to_have_text([SMALL])
        page.click("#groups a")
        expect(page.locator("#point-count")).to_have_text("181")
        expect(page.locator("#caption")).to_contain_text("181 points shown")
        expect(page.locator("#clusters .text")).to_have_text(["order of brezel"] * 3)
        expect(page.locator("#search")).to_have_value("")
        page.fill("#search", "anvil")
        expect(page.locator("#panel")).to_contain_text("No cluster has these words")
        page.click("nav >> text=Outliers")
        page.reload()
        expect(page.locator("#group strong")).to_have_text(SMALL)
        expect(page.locator("#panel .id")).to_have_count(len(labelled(service, SMALL, -1)))
        assert page.locator("b").count() == 0

        page.click("nav >> text=Clusters")
        for cluster in service.clusters[SMALL][:2]:
            page.click(f"#clusters .tickbox[data-id='{cluster}']")
        page.click("text=Merge 2 clusters")
        expect(page.locator("#cluster-count")).to_have_text("2")
        page.click("#clusters .tickbox")

        page.evaluate(f"location.hash = 'cluster={service.clusters[LARGE][0]}'")  # as an alert would link to it
        expect(page.locator("#group strong")).to_have_text(LARGE)
        expect(page.locator("#typical")).to_contain_text("anvil")
        expect(page.locator("#caption")).to_contain_text("601 points shown")
        expect(page.locator("#correcting")).to_be_hidden()
        page.click("nav >> text=Corrections")
        expect(page.locator("#panel")).to_contain_text("No corrections.")
        page.click("text=All groups")
        expect(page.locator("#groups li")).to_have_count(100)
        expect(page.locator("#status")).to_have_text("live")

    assert f"in {SMALL}" in commands.run("corrections", *service.where.split()).stdout
    assert commands.run("corrections", "--group", LARGE, *service.where.split()).stdout == ""
    across = call(service.urls[1], "/corrections", {"assign": ["acme/0", f"{SMALL}/0"], "to": "new"})
    assert across.status == 409 and "one group" in across.json()["error"]
    assert call(service.urls[1], "/corrections", {"assign": ["acme/0"], "to": "new"}).json()["group"] == LARGE


def test_a_correction_that_names_a_group_changes_no_other(service):
    url, (first, second, *_) = service.urls[0], service.clusters[LARGE]
    number = call(url, "/corrections?group=acme", {"assign": ["acme/1"], "to": "new"}).json()["correction"]
    before, other = call(url, "/corrections").json(), f"?group={quote(SMALL)}"
    for body in {"merge": [first, second]}, {"split": first}, {"assign": ["acme/0"], "to": "new"}:
        assert call(url, f"/corrections{other}", body).status == 404
    assert call(url, f"/corrections{other}", {"assign": [f"{SMALL}/0"], "to": first}).status == 404
    assert call(url, f"/corrections/{number}{other}", method="DELETE").status == 404
    assert [each["correction"] for each in call(url, "/corrections").json()] == [each["correction"] for each in before]
    assert call(url, f"/corrections/{number}?group=acme", method="DELETE").status == 200
