"""A shard against a dictionary that follows the same rules, through checkpoints and restores."""

import copy

import numpy as np
import pytest

from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import Batch, deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.id_index import find_slots
from streamproc.engine.shard.leaves import LEAF, WAITING
from streamproc.engine.shard.shard import Shard
from streamproc.engine.shard.vectors import take
from streamproc.engine.texts import Texts
from streamproc.kernels.moments import axis_variances
from tests.engine.streams import blob, mixture, names

SETTINGS = Settings(max_leaves=128)


def random_batch(rng, count, dimensions, round_number):
    ids = Texts.from_strings([f"id{number}" for number in rng.integers(1500, size=count)])
    vectors = mixture(rng, 15 * np.eye(3, dimensions), count)[0]
    vectors[rng.random(count) < 0.01] *= 1e12
    kept = Texts.from_bytes([b"k" * length for length in rng.integers(3, size=count)])
    stamps, sources = round_number + rng.integers(4, size=count), rng.integers(3, size=count).astype(np.int32)
    return Batch(ids, vectors, rng.random(count) < 0.3, np.zeros(count), stamps, sources, kept)


def follow(revisions, batch):
    for row, (point, kept) in enumerate(zip(batch.ids.to_strings(), batch.kept.to_bytes(), strict=True)):
        rank = batch.stamps[row], batch.deleted[row], batch.sources[row]
        if point not in revisions or rank[2] == revisions[point][0][2] or rank > revisions[point][0]:
            revisions[point] = rank, batch.vectors[row], kept


def check(shard, revisions):
    live = {point: rest for point, (rank, *rest) in revisions.items() if not rank[1]}
    ids, points, cells = Texts.from_strings(list(live)), shard._points, shard._groups.cells(0)
    slots, vectors = find_slots(points, ids), np.array([vector for vector, _ in live.values()])
    assert shard.points == len(live) and (take(points.vectors, slots) == vectors).all()
    assert shard.lookup(ids).kept.to_bytes() == [kept for _, kept in live.values()]
    homes, nodes, variances = points.records["cell"][slots], cells.moments, axis_variances(cells.moments)
    assert set(homes) == set(np.flatnonzero(np.isin(cells.records["kind"], [WAITING, LEAF])))
    for cell in set(homes):
        members = vectors[homes == cell]
        assert nodes.weight[cell] == len(members)
        assert np.allclose(nodes.mean[cell], members.mean(axis=0), atol=1e-6 * members.std())
        assert np.allclose(variances[cell], members.var(axis=0), atol=1e-6 * members.var(axis=0).sum())
    assert len(set(homes)) <= SETTINGS.max_leaves
    assert shard.summary().cells.weights.sum() == len(live)


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [3, 6])
def test_a_shard_holds_exactly_what_its_input_says(rng, dimensions):
    shard, merger = Shard(SETTINGS, dimensions, 0), Merger(SETTINGS, dimensions)
    revisions, table, parts, models = {}, {}, {}, []
    for round_number in range(60):
        batch = random_batch(rng, rng.integers(1, 900), dimensions, round_number)
        shard.apply(batch)
        follow(revisions, batch)
        if models and rng.random() < 0.6:
            shard.adopt(models[rng.integers(-min(3, len(models)), 0)])
        models += merger.merge([shard.summary()], 0).models.values()
        for change in shard.drain(rng.integers(1, 1500)):
            assert change.previous == table.pop(change.id, None)
            table |= {} if change.cluster is None else {change.id: change.cluster}
        part = shard.checkpoint()
        parts = {number: data for number, data in parts.items() if number >= part.first_needed} | {
            part.number: part.data
        }
        if rng.random() < 0.3:
            shard = Shard.restore(SETTINGS, dimensions, 0, parts.values())
        if round_number % 10 == 9:
            check(shard, revisions)
    assert len(parts) < 30
    shard.adopt(models[-1])
    for change in shard.drain(10**6):
        assert change.previous == table.pop(change.id, None)
        table |= {} if change.cluster is None else {change.id: change.cluster}
    assert set(table) == {point for point, (rank, *_) in revisions.items() if not rank[1]}
    assert shard.summary().settled and not shard.backlog


def revision(stamp, source, deleted):
    columns = np.array([deleted]), np.zeros(1), np.array([stamp]), np.array([source], np.int32)
    return Batch(Texts.from_strings(["a"]), np.zeros((1, 1)), *columns, Texts.blank(1))


@pytest.mark.parametrize(("forgotten_up_to", "revived"), [(19, False), (20, True)])
def test_a_delete_is_remembered_until_nothing_can_overtake_it(forgotten_up_to, revived):
    shard = Shard(SETTINGS, 1, 0)
    shard.forget_deletes(99)  # says nothing of deletes that come later
    shard.apply(revision(20, source=0, deleted=True))
    shard.forget_deletes(forgotten_up_to)
    shard.apply(revision(10, source=1, deleted=False))
    assert shard.points == revived


def test_a_checkpoint_follows_the_changes_and_not_the_state(rng):
    shard, ids = Shard(SETTINGS, 2, 0), Texts.from_strings(names("p", 100_000))
    shard.apply(upserts(ids, blob(rng, 0, 100_000)))
    whole = len(shard.checkpoint().data)
    assert not shard.dirty
    shard.apply(deletes(ids.take(np.arange(100)), 2))
    assert shard.dirty and len(shard.checkpoint().data) < whole / 100


def test_no_label_is_published_before_the_first_model(rng):
    shard = Shard(SETTINGS, 2, 0)
    shard.apply(upserts(Texts.from_strings(names("p", 200)), blob(rng, 0)))
    assert not len(shard.drain(1000))
    shard.adopt(Merger(SETTINGS, 2).merge([shard.summary()], 0).models[0])
    assert [len(shard.drain(150)) for _ in range(3)] == [150, 50, 0]


def test_leaves_made_after_the_summary_left_get_their_cluster(rng):
    shard, ids = Shard(SETTINGS, 2, 0), Texts.from_strings(names("p", 20_000))
    points, truth = mixture(rng, [(0, 0), (30, 0)], 20_000)
    shard.apply(upserts(ids.take(np.arange(1000)), points[:1000]))
    summary = shard.summary()
    shard.apply(upserts(ids.take(np.arange(1000, 20_000)), points[1000:]))
    shard.adopt(Merger(SETTINGS, 2).merge([summary], 0).models[0])
    labels = shard.lookup(ids, published=False).cluster
    assert max((labels == truth).mean(), (labels == 1 - truth).mean()) > 0.99


@pytest.mark.parametrize("direction", [1, -1])
def test_points_at_every_scale_do_not_exhaust_the_tree(direction):
    vectors = (
        np.repeat(1.3 ** np.arange(-800.0, 800), 4)[::direction, None]
        * np.tile([1, 1.001, 1.002, 1.003], 1600)[:, None]
    )
    shard = Shard(SETTINGS, 1, 0)
    for start in range(0, 6400, 200):
        shard.apply(upserts(Texts.from_strings(names("p", 200, start)), vectors[start : start + 200].copy()))
        assert len(shard.summary().cells.uids) <= SETTINGS.max_leaves
    assert Merger(SETTINGS, 1).merge([shard.summary()], 0).statistics.points == 6400


def test_a_model_and_the_merges_state_carry_only_what_changed(rng):
    points = mixture(rng, 9 * rng.normal(size=(600, 8)), 20_000)[0]
    shard, merger, ids = Shard(Settings(), 8, 0), Merger(Settings(), 8), Texts.from_strings(names("p", 20_000))
    shard.apply(upserts(ids, points))
    rounds, parts = [], []
    for row in range(4):
        rounds.append(merger.merge([shard.summary()], 0))
        parts.append(merger.state(since=rounds[-1] if row else None))
        shard.adopt(rounds[-1].models[0])
        shard.apply(deletes(ids.take(np.array([row])), 8))
    assert len(rounds[-1].models[0].uids) < len(rounds[0].models[0].uids) / 20 and len(parts[-1]) < len(parts[0]) / 10
    (restored := Merger(Settings(), 8)).resume(parts)
    assert restored.clusters == merger.clusters


@pytest.mark.parametrize("given", [np.float32, np.float64])
def test_points_stay_in_float32_until_one_needs_more(rng, given):
    shard, rows = Shard(Settings(), 8, 0), rng.normal(size=(500, 8)).astype(np.float32).astype(given)
    ids, fine = Texts.from_strings(names("p", 501)), np.full((1, 8), 0.1)
    shard.apply(upserts(ids.take(np.arange(500)), rows))
    assert not len(shard._points.vectors.doubles)
    shard.apply(upserts(ids.take(np.arange(500, 501)), fine))
    assert (take(shard._points.vectors, find_slots(shard._points, ids)) == np.vstack([rows, fine])).all()


def test_a_copy_leaves_out_reserved_room_and_goes_on_learning():
    shard, points = Shard(Settings(), 64, 0), np.random.default_rng(0).normal(size=(20_000, 64))
    shard.apply(upserts(Texts.from_strings(names("p", 20_000)), points))
    twin = copy.deepcopy(shard)
    assert len(twin._points.records) == 20_000 < len(shard._points.records)
    twin.apply(upserts(Texts.from_strings(names("q", 100)), points[:100]))
    assert (twin.points, shard.points) == (20_100, 20_000)
