"""What moves the window's clock, and what does not."""

import time

import msgspec
import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine import codec
from streamproc.engine.merge.coordinator import Coordinator
from streamproc.engine.messages import NO_LABEL, Intake, deletes, upserts
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from tests.engine.streams import names

START, HOUR, DAY = 1.7e9, 3600, 86400


def answers(coordinator, *shards):
    """Of a round. The other shards are empty."""
    own = {shard.index: shard for shard in shards}
    for index in range(coordinator.settings.shards):
        coordinator.take(own.get(index, Shard(coordinator.settings, 1, index)).report(whole=True))
    return coordinator.merge(0).answers


def send(model, ids, times, batch=10**9, **options):
    ids, times = list(ids), np.broadcast_to(times, len(ids))
    for start in range(0, len(ids), batch):
        rows = slice(start, start + batch)
        model.upsert(ids[rows], np.zeros((len(ids[rows]), 1)), times[rows], **options)


def live(model, ids):
    return model.details(ids).cluster != NO_LABEL


def filled(shards, count=1000, span=HOUR / 2):
    model = StreamClusterer(window=HOUR, shards=shards)
    send(model, names("p", count), START + np.linspace(-span, 0, count))
    return model


def stamped(ids, times, received):
    batch = upserts(Texts.from_strings(ids), np.zeros((len(ids), 1)), np.zeros(len(ids)) + times)
    batch.stamps[:] = 1000 * np.asarray(received)
    return batch


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize(("count", "per_window"), [(20, 3), (300, 0.5), (600, 10), (2000, 100), (5000, 1500)])
def test_a_clean_stream_keeps_exactly_its_window(rng, shards, order, count, per_window):
    times = START + np.cumsum(rng.exponential(HOUR / per_window, count))
    times = {"oldest first": times, "newest first": times[::-1], "shuffled": rng.permutation(times)}[order]
    model, ids = StreamClusterer(window=HOUR, shards=shards), names("p", count)
    send(model, ids, times, batch=count // 7)
    assert model.clock == times.max()
    assert (live(model, ids) == (times >= times.max() - HOUR)).all()


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize(
    ("ids", "ahead"),
    [
        (["device"] * 8, [0] * 7 + [DAY]),
        (["device"] * 600, 30 * np.arange(600)),
        (names("offset", 8), 2 * DAY),
        (names("offset", 40), 0.9 * HOUR),
        (names("offset", 40), 300 * np.arange(40)),
    ],
)
def test_a_small_group_of_ids_expires_nothing(shards, ids, ahead, batch):
    model = filled(shards)
    send(model, ids, START + np.array(ahead), batch)
    assert model.clock <= START + HOUR / 8
    send(model, names("good", 100), START + 1)
    assert live(model, names("p", 1000) + names("good", 100)).all()


@pytest.mark.parametrize("per_batch", [20, 100])
@pytest.mark.parametrize("drifting", [False, True])
def test_strays_do_not_add_up(shards, per_batch, drifting):
    model = StreamClusterer(window=100, shards=shards)
    for step in range(150):
        now = START + 10 * step
        send(model, names(f"{step}-", per_batch + 1), [now] * per_batch + [(now if drifting else START) + DAY])
        assert model.clock == now
    assert model.n_points == 11 * per_batch + 150


@pytest.mark.parametrize("strays", [1, 8, 40])
def test_a_stream_that_begins_with_strays_recovers(shards, strays):
    model = StreamClusterer(window=HOUR, shards=shards)
    send(model, names("stray", strays), START + DAY)
    model.refresh()
    send(model, names("p", 300), START)
    assert (model.n_points, model.clock, model.intake.expired) == (300 + strays, START, 0)


def test_a_handful_of_ids_outvotes_a_wrong_one_and_loses_a_silent_one(shards):
    model = StreamClusterer(window=100, shards=shards)
    send(model, ["silent"], START)
    for now in START + 10 * np.arange(30):
        send(model, ["a", "b", "c", "d", "wrong"], [now] * 4 + [now + DAY])
        assert (model.clock, model.n_points) == (now, 5 + (now <= START + 100))


@pytest.mark.parametrize("pause", [2 * HOUR, 3000 * DAY])
def test_the_clock_follows_a_stream_that_resumes(shards, pause):
    model = filled(shards, 5000)
    send(model, names("new", 100), START + pause + np.arange(100), batch=10)
    assert (model.n_points, model.clock) == (100, START + pause + 99)


def test_no_number_of_ids_moves_the_clock_past_their_receipt(shards):
    model = filled(shards)
    send(model, names("offset", 3000), START + 2 * DAY, received=START + 5)
    assert (model.n_points, model.clock) == (4000, START + 5)


def test_strays_in_a_backfill_expire_nothing(rng, shards):
    times = START - 1000 * DAY + np.arange(30_000.0)
    wrong = rng.random(len(times)) < 0.03
    model, ids = StreamClusterer(window=HOUR, shards=shards), names("p", len(times))
    send(model, ids, np.where(wrong, START + DAY, times), batch=2000, received=START)
    assert (live(model, ids) == (wrong | (times >= times[~wrong].max() - HOUR))).all()


def untidy_stream(rng, count=2500):
    """Repeated ids, jitter, pauses, late records, and strays both alone and in a burst."""
    times = START + np.cumsum(rng.exponential(0.3, count) + 500 * (rng.random(count) < 0.001))
    times += rng.normal(0, 3, count) + rng.choice([0, -300, 40, DAY], count, p=[0.94, 0.02, 0.02, 0.02])
    times[1200:1208] += DAY
    return list(map(str, rng.integers(rng.choice([6, 90, 5000]), size=count))), times


@pytest.mark.parametrize("seed", range(6))
def test_batching_changes_neither_points_nor_clock(seed):
    ids, times = untidy_stream(np.random.default_rng(seed))
    ids = [f"{name}-{row // 50}" for row, name in enumerate(ids)]
    outcomes = []
    for batch in 7, 300, len(ids):
        model = StreamClusterer(window=100)
        send(model, ids, times, batch)
        outcomes.append((model.clock, live(model, ids).tolist()))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize("seed", range(6))
def test_saving_or_changing_another_setting_changes_neither_points_nor_clock(seed, shards, tmp_path):
    rng = np.random.default_rng(seed)
    ids, times = untidy_stream(rng)
    steady, restored = (StreamClusterer(window=100, shards=shards) for _ in range(2))
    for rows in np.split(np.arange(len(ids)), np.sort(rng.choice(len(ids), 25))):
        gone, refreshes = rng.choice(ids, 2), rng.random() < 0.2
        for model in steady, restored:
            send(model, [ids[row] for row in rows], times[rows])
            model.delete(gone)
            if refreshes:
                model.refresh()
        restored.set_params(detail=rng.uniform(1, 2)).save(tmp_path / "model")
        restored = StreamClusterer.load(tmp_path / "model")
        assert (restored.clock, restored.intake) == (steady.clock, steady.intake)
        assert (live(restored, ids) == live(steady, ids)).all()


@pytest.mark.parametrize("seed", range(6))
def test_restoring_from_checkpoints_changes_neither_points_nor_clock(seed, shards):
    rng, settings = np.random.default_rng(seed), Settings(window=100, shards=shards)
    ids, times = untidy_stream(rng)
    stream = stamped(ids, times, START + 0.4 * np.arange(len(ids)))
    steady, restored, parts = Shard(settings, 1, 0), Shard(settings, 1, 0), []
    coordinator = Coordinator(settings, 1)
    for rows in np.split(np.arange(len(ids)), np.sort(rng.choice(len(ids), 25))):
        told = answers(coordinator, steady) if rng.random() < 0.3 else {}
        for shard in steady, restored:
            shard.apply(stream.take(rows))
            if 0 in told:
                shard.follow(told[0])
        parts.append(restored.checkpoint().data)
        restored = Shard.restore(settings, 1, 0, parts)
        assert (restored.clock, restored.intake) == (steady.clock, steady.intake)
        found = [shard.lookup(stream.ids, published=False).cluster != NO_LABEL for shard in (steady, restored)]
        assert (found[0] == found[1]).all()


def test_a_clock_that_was_dragged_ahead_in_format_1_recovers():
    settings = Settings(window=HOUR)
    shard = Shard(settings, 1, 0)
    shard.apply(stamped(names("stray", 8), START + 2 * DAY, START))
    stored = msgspec.msgpack.decode(next(shard.parts(1 << 20))[10:])
    del stored["window_clock"], stored["restated"], stored["counters"]["intake"]
    shard = Shard.restore(settings, 1, 0, [codec.encode(stored | {"clock": START + 2 * DAY})])
    shard.apply(stamped(["good"], START + 1, START + 1))
    assert (shard.points, shard.clock) == (9, START + 1)


def test_a_model_made_from_a_lone_stray_spares_the_points_that_came_since():
    settings = Settings(window=HOUR, shards=4)
    shard = Shard(settings, 1, 0)
    shard.apply(stamped(["stray"], START + DAY, 0))
    answer = answers(Coordinator(settings, 1), shard)[0]
    shard.apply(stamped(names("p", 10), START, 0))
    shard.follow(answer)
    assert shard.points == 11


@pytest.mark.parametrize("count", [1, 8])
def test_a_waiting_trickle_frees_a_burst_and_is_not_stored(count):
    settings = Settings(window=5, shards=count)
    shards, coordinator = [Shard(settings, 1, index) for index in range(count)], Coordinator(settings, 1)

    def show(method, batch):
        for shard in shards:
            method(shard, batch.take(batch.ids.partitions(count) == shard.index))
        for index, answer in answers(coordinator, *shards).items():
            shards[index].follow(answer)
        return sum(shard.points for shard in shards)

    waiting = stamped(names("waiting", 3000), START, START)
    show(Shard.apply, stamped(names("burst", 3000), START, START))
    assert show(Shard.preview, waiting) == 3000
    assert show(Shard.preview, stamped(names("trickle", 8), START + 10, START + 10)) == 3000
    assert show(Shard.preview, stamped(names("trickle", 8, 8), START + 11, START + 11)) == 0
    assert show(Shard.apply, waiting) == 0
    assert coordinator.statistics.intake == Intake(upserts=6000, expired=3000)


def test_a_waiting_delete_frees_its_point_and_is_counted_once():
    shard, gone = Shard(Settings(), 1, 0), deletes(Texts.from_strings(["p0", "nobody"]), 1)
    gone.stamps[:] = 2000
    shard.apply(stamped(names("p", 3), 1, 1))
    shard.preview(gone)
    assert (shard.points, shard.intake) == (2, Intake(upserts=3))
    shard.apply(gone)
    assert shard.intake == Intake(upserts=3, tombstones=2, unknown_tombstones=1)


@pytest.mark.parametrize("way", ["apply", "preview", "a window set later"])
def test_wrong_kafka_timestamps_move_the_clock_no_further_than_the_present(way):
    now, windowed = time.time(), Settings(window=HOUR)
    shard = Shard(Settings() if way == "a window set later" else windowed, 1, 0)
    shard.apply(stamped(names("good", 200), now - 60, now - 60))
    (shard.preview if way == "preview" else shard.apply)(stamped(names("fast", 600), now + DAY, now + DAY))
    shard.set_limits(windowed)
    assert now <= shard.clock <= time.time()
    assert shard.points == (200 if way == "preview" else 800)
