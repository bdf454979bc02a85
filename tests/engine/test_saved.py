"""The file of a saved model: its records, its damage, and one group's share of it."""

import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine import codec, saved
from streamproc.engine.record_file import RecordReader, replace_file
from streamproc.engine.saved import Saved, SavedFile, only_group
from tests.engine.streams import blob, mixture, names

CENTRES = [(0, 0), (30, 0)]
RECORDS = [(0, codec.encode("aa")), (-1, codec.encode("bb")), (0, codec.encode("cc"))]


def texts_in(path):
    with path.open("rb") as file:
        reader = RecordReader(file)
        return [codec.decode(value, str) for section in (0, -1) for value in reader.values(section)]


def test_no_record_is_cut_changed_lost_or_moved_unnoticed(tmp_path):
    replace_file(path := tmp_path / "file", RECORDS)
    assert texts_in(path) == ["aa", "cc", "bb"]
    data, frame = path.read_bytes(), 16
    first, second, third = (data.index(value) - frame for _, value in RECORDS)
    spoiled = [
        *(data[:length] for length in range(len(data))),
        *(data[:at] + bytes([data[at] ^ 128]) + data[at + 1 :] for at in range(first, len(data))),
        data[:second] + data[third:],
        data[:first] + data[second:third] + data[first:second] + data[third:],
        data + data,
    ]
    for each in spoiled:
        path.write_bytes(each)
        with pytest.raises(codec.FormatError):
            texts_in(path)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield RECORDS[0]
        raise OSError("No space left on device")

    replace_file(path := tmp_path / "file", RECORDS)
    with pytest.raises(OSError, match="No space"):
        replace_file(path, failing())
    assert texts_in(path) == ["aa", "cc", "bb"] and list(tmp_path.iterdir()) == [path]


def test_a_model_goes_out_and_in_by_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "PART_BYTES", 100_000)
    points, _ = mixture(np.random.default_rng(0), 10 * np.eye(2, 64), 10_000)
    model = StreamClusterer(max_leaves=64).fit(points)
    model.delete(range(0, 10_000, 7))
    model.save(path := tmp_path / "model")
    StreamClusterer.load(path)  # so that no kernel is loaded below
    tracemalloc.start()  # it does not see the pages that hold a shard's points
    model.save(path)
    loaded = StreamClusterer.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 3
    assert (loaded.vectors(model.ids) == points[np.arange(10_000) % 7 > 0]).all()
    assert list(loaded.refresh().changes) == list(model.refresh().changes)
    with path.open("rb") as file:
        assert SavedFile(file).census() == (model.n_points, False)


def test_an_export_lets_each_shard_go_before_it_takes_the_next(tmp_path):
    StreamClusterer(shards=3).fit(blob(np.random.default_rng(0), 0)).save(tmp_path / "model")
    made = []

    def restore(index):
        assert not any(shard() for shard in made)
        made.append(weakref.ref(shard := stored.shard(index)))
        return shard

    with (tmp_path / "model").open("rb") as file:
        stored = SavedFile(file)
        Saved.of_running(map(restore, range(3)), stored.coordinator(), None, b"").write(tmp_path / "export")
    assert StreamClusterer.load(tmp_path / "export").n_points == 200


def test_a_file_of_format_3_that_is_one_value_opens():
    model = StreamClusterer.load(Path(__file__).with_name("format-3-one-value.model"))
    assert (model.n_points, model.clusters[1].name) == (640, "Right")
    assert list(model.labels(["left-0", "right-0", "far"])) == [0, 1, -1]


def test_one_group_is_saved_whole_and_with_nothing_of_another(tmp_path, shards, monkeypatch):
    monkeypatch.setattr(saved, "PART_BYTES", 5000)
    rng, model, points = np.random.default_rng(0), StreamClusterer(shards=shards, window=5000), {}
    for start in range(0, 1200, 300):
        for group in "SECRET-before", "ours", "SECRET-after":
            points[group] = mixture(rng, CENTRES, 300)[0]
            ids, texts = names(group, 300, start), [f"{group} text"] * 300
            model.upsert(ids, points[group], 10 * np.arange(start, start + 300), texts=texts, groups=[group] * 300)
        model.refresh()
    for group in points:
        model.rename(int(model.labels([f"{group}1199"])[0]), f"{group} name")
        model.split_cluster(int(model.labels([f"{group}1198"])[0]))
        model.refresh()
        model.delete([f"{group}1197"])
    model.refresh(), model.save(tmp_path / "all")

    _, all_shards, coordinator = Saved.read(tmp_path / "all")
    Saved.of_running(*only_group(all_shards, coordinator, "ours"), None, b"").write(tmp_path / "ours")
    data, ours = (tmp_path / "ours").read_bytes(), StreamClusterer.load(tmp_path / "ours")
    assert b"SECRET" not in data and b"ours text" in data
    held = {group: sum(point.tobytes() in data for point in own) for group, own in points.items()}
    assert held == {"SECRET-before": 0, "ours": 299, "SECRET-after": 0}
    assert list(ours.groups) == ["ours"] and sorted(ours.ids) == sorted(at for at in model.ids if at.startswith("ours"))
    assert ours.clusters == {at: own for at, own in model.clusters.items() if own.group == "ours"}
    assert ours.counts(3600) == model.counts(3600, group="ours") and len(ours.corrections) == 1
    assert (ours.intake.upserts, ours.n_points < 600) == (1200, True)
    assert (ours.predict(CENTRES, groups=["ours"] * 2) == model.predict(CENTRES, groups=["ours"] * 2)).all()
    assert not ours.refresh().events and (ours.labels(ours.ids) == model.labels(ours.ids)).all()
