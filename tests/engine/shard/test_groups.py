"""One shard with many groups, against a shard for each, and against a dictionary."""

import copy
from functools import partial

import numpy as np
import pytest
from msgspec.structs import astuple, replace

from streamproc.engine import codec
from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import NO_LABEL, Answer, StreamTime, deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.dealing import deal
from streamproc.engine.shard.runs import Runs
from streamproc.engine.shard.shard import Shard
from streamproc.engine.shard.window import fair_level
from streamproc.engine.texts import Texts
from tests.engine.streams import mixture, names


def grouped(ids, vectors, groups, times=None):
    return replace(upserts(Texts.from_strings(list(ids)), vectors, times), groups=Texts.from_strings(list(groups)))


def scattered(rng, ids, groups, times=None):
    return grouped(ids, mixture(rng, [(0, 0), (20, 0)], len(ids))[0], groups, times)


def answer(shard, version, gone=()):
    """Each reported group's model, from a merger that has no past."""
    summaries = [summary for summary in shard.report().groups.values() if len(summary.cells.uids)]
    models = [Merger(Settings(), 2).merge([replace(summary, model=0)], 0).models[0] for summary in summaries]
    models = [replace(model, version=version, group=own.group) for model, own in zip(models, summaries, strict=True)]
    return Answer(version, StreamTime(), models, list(gone))


def groups_of(shard):
    found = shard.lookup(ids := shard.ids(), published=False)
    return dict(zip(ids.to_strings(), found.groups.to_strings() if len(ids) else [], strict=True))


def test_runs_keep_their_rows_as_they_grow_and_others_are_freed(rng):
    runs, held = Runs(np.zeros((0, 2))), {group: np.zeros((0, 2)) for group in range(30)}
    runs.cover(30)
    for _ in range(200):
        chosen = rng.choice(30, rng.integers(1, 6), replace=False)
        if rng.random() < 0.2:
            runs.free(chosen)
            held |= {group: np.zeros((0, 2)) for group in chosen}
        else:
            runs.grow(chosen, runs.sizes[chosen] + rng.integers(1, 9, len(chosen)))
            for group in chosen:
                new = runs.places(np.array([group]))[len(held[group]) :]
                assert not runs.columns[0][new].any()
                runs.columns[0][new] = rng.random((len(new), 2)) + 1
                held[group] = np.vstack([held[group], runs.columns[0][new]])
        assert (runs.columns[0][runs.places(np.arange(30))] == np.vstack(list(held.values()))).all()
        assert np.count_nonzero(runs.columns[0]) == 2 * runs.sizes.sum()


def test_the_fair_level_is_the_highest_that_fits(rng):
    for _ in range(200):
        sizes = rng.integers(0, 40, rng.integers(1, 9)) + np.eye(1, dtype=int)[0]
        capacity = rng.integers(sizes.sum())
        assert fair_level(sizes, capacity) == max(at for at in range(41) if np.minimum(sizes, at).sum() <= capacity)


def test_each_group_has_the_cells_and_labels_that_it_would_have_alone(rng):
    sizes = {"large": 6000, "middle": 700, "small": 60, "single": 1}
    owners = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    scales = np.array([10.0 ** list(sizes).index(group) for group in owners])
    batch = scattered(rng, names("p", len(owners)), owners, np.arange(len(owners), dtype=float))
    batch.vectors[:] *= scales[:, None]
    together, alone = Shard(Settings(), 2, 0), {group: Shard(Settings(), 2, 0) for group in sizes}
    for version, rows in enumerate(np.array_split(np.arange(len(owners)), 4), 1):
        for group, shard in [(None, together), *alone.items()]:
            shard.apply(batch.take(rows if group is None else rows[owners[rows] == group]))
            shard.follow(answer(shard, version))
            shard.drain(10**6)
    for group, shard in alone.items():
        assert codec.encode(together.summary(group)) == codec.encode(shard.summary(group))
        ids = batch.ids.take(owners == group)
        assert codec.encode(astuple(together.lookup(ids))[:-2]) == codec.encode(astuple(shard.lookup(ids))[:-2])


@pytest.mark.parametrize("allow_regrouping", [False, True])
def test_groups_come_and_go_through_checkpoints_as_a_dictionary_says(rng, allow_regrouping):
    settings = Settings(allow_regrouping=allow_regrouping, max_groups=12, max_leaves=128)
    shard, held, table, parts, forgotten = Shard(settings, 2, 0), {}, {}, {}, 0
    for turn in range(1, 70):
        count = rng.integers(1, 200)
        ids, owners = [f"p{at}" for at in rng.integers(300, size=count)], rng.geometric(0.3, count) + turn // 3
        batch = scattered(rng, ids, [f"g{at}" for at in owners])
        foreseen, known = shard.refusals(batch), set(shard.groups)
        assert shard.apply(batch).refused == foreseen
        for row, (point, group) in enumerate(zip(ids, batch.groups.to_strings(), strict=True)):
            known |= {group} if len(known) < 12 else set()
            is_regrouped = held.get(point, group) != group and not allow_regrouping
            expected = "too_many_groups" if group not in known else "regrouped" if is_regrouped else None
            assert foreseen.get(row) == expected
            held |= {} if expected else {point: group}
        doomed = [point for point, group in held.items() if int(group[1:]) <= turn // 3 + 1 or rng.random() < 0.2]
        shard.apply(deletes(Texts.from_strings(doomed), 2))
        held = {point: group for point, group in held.items() if point not in doomed}
        if turn % 2 or turn > 66:
            before = len(shard.groups)
            shard.follow(answer(shard, turn, set(shard.groups) - set(held.values())))
            forgotten += before - len(shard.groups)
        changes = shard.drain(10**6 if turn > 66 else rng.integers(1, 400))
        for change, group in zip(
            changes, changes.groups.to_strings() if changes.groups else [""] * len(changes), strict=True
        ):
            assert change.previous == table.pop(change.id, (None,))[0]
            table |= {} if change.cluster is None else {change.id: (change.cluster, group)}
        part = shard.checkpoint()
        parts = {at: data for at, data in parts.items() if at >= part.first_needed} | {part.number: part.data}
        if rng.random() < 0.4:
            shard = Shard.restore(settings, 2, 0, parts.values()) if turn % 5 else copy.deepcopy(shard)
        assert groups_of(shard) == held
    assert {point: group for point, (_, group) in table.items()} == held
    assert forgotten > 12 and part.first_needed > 0
    assert all(summary.settled for summary in shard.report(whole=True).groups.values())


def test_a_group_is_labelled_only_from_its_own_first_model(rng):
    shard = Shard(Settings(), 2, 0)
    shard.apply(scattered(rng, names("a", 50), ["a"] * 50))
    first = answer(shard, 1)
    shard.apply(scattered(rng, names("b", 50), ["b"] * 50))
    shard.follow(first)
    assert set(shard.drain(1000).groups.to_strings()) == {"a"}
    assert not shard.backlog and shard.awaits_model_since == 1 and shard.settled_arrivals("b") is None
    shard.follow(answer(shard, 2))
    assert shard.drain(1000).groups.to_strings() == ["b"] * 50 and shard.awaits_model_since is None


def test_a_quiet_group_is_neither_reported_nor_stored_again(rng):
    shard, owners = Shard(Settings(), 2, 0), [f"g{at % 1000}" for at in range(20_000)]
    shard.apply(scattered(rng, names("p", 20_000), owners))
    assert len(shard.report().groups) == 1000 and shard.nbytes < 1000 * 20_000
    whole = len(shard.checkpoint().data)
    shard.apply(scattered(rng, ["new"], ["g7"]))
    assert {name: len(summary.cells.uids) for name, summary in shard.report().groups.items()} == {"g7": 21}
    assert len(shard.checkpoint().data) < whole / 500


def test_max_points_takes_the_oldest_points_of_the_largest_groups(rng):
    shard, held, clock = Shard(Settings(max_points=101), 2, 0), {}, 0
    for _ in range(60):
        owners = [f"g{at}" for at in rng.choice(8, rng.integers(1, 80), p=[0.65, 0.15, 0.1] + [0.02] * 5)]
        ids = names("p", len(owners), clock)
        shard.apply(scattered(rng, ids, owners, clock + np.arange(len(owners), dtype=float)))
        for point, group in zip(ids, owners, strict=True):
            held.setdefault(group, []).append((clock := clock + 1, point))
        while sum(map(len, held.values())) > 101:
            max(held.values(), key=lambda points: (len(points), -points[0][0] if points else 0)).pop(0)
        assert groups_of(shard) == {point: group for group, points in held.items() for _, point in points}
    assert min(map(len, held.values())) >= 12


def test_all_groups_expire_by_one_clock(rng):
    shard = Shard(Settings(window=100), 2, 0)
    shard.apply(scattered(rng, names("q", 50), ["quiet"] * 50, np.zeros(50)))
    shard.apply(scattered(rng, names("b", 500), ["busy"] * 500, np.full(500, 1000.0)))
    assert set(groups_of(shard).values()) == {"busy"}


def test_dealing_keeps_each_points_group_and_label(rng):
    batch = scattered(rng, names("p", 900), [f"g{at}" for at in rng.geometric(0.4, 900)])
    sources, labels = [Shard(Settings(shards=2), 2, index) for index in range(2)], {}
    for shard in sources:
        shard.apply(batch.take(batch.ids.partitions(2) == shard.index))
        whole = Shard.restore(Settings(), 2, 0, shard.parts(4000))
        shard.follow(answer(whole, 1))
        changes = shard.drain(1000)
        labels |= zip(
            changes.ids.to_strings(), zip(changes.cluster, changes.groups.to_strings(), strict=True), strict=True
        )
    assert len(labels) == 900 and NO_LABEL not in {label for label, _ in labels.values()}
    sources = [partial(shard.parts, 4000) for shard in sources]
    for index in range(3):
        shard = Shard.restore(Settings(shards=3), 2, index, [part.data for part in deal(sources, index, 3, True)])
        changes = shard.drain(1000)
        for change, group in zip(changes, changes.groups.to_strings(), strict=True):
            assert labels.pop(change.id) == (change.cluster, group)
    assert not labels
