"""A saved model as the first state of an app with any number of shards."""

from contextlib import suppress
from functools import partial
from itertools import count

import numpy as np
import pytest
from msgspec.structs import replace

from streamproc import StreamClusterer
from streamproc.engine.messages import deletes
from streamproc.engine.saved import Saved
from streamproc.engine.shard import dealing
from streamproc.engine.shard.shard import Restorer
from streamproc.engine.texts import Texts
from streamproc.pipeline.kafka.transactions import commit
from streamproc.pipeline.tasks.changelog import Replay
from streamproc.pipeline.tasks.positions import InputLog, Position
from streamproc.pipeline.tasks.seed import is_unseeded, resume_positions, seed_shard, starting_positions
from streamproc.pipeline.tasks.shard import ShardProgress, ShardTask
from streamproc.pipeline.wire.blocks import Mark
from tests.engine.streams import names
from tests.pipeline.audit import table_of
from tests.pipeline.simulation.kafka import Crash, Kafka, TransactionalProducer
from tests.pipeline.tasks.support import Wired, blobs, config_with


def exported(wired):
    return Saved.of_running([task.shard for task in wired.shards], wired.merge.coordinator, None, b"")


def sources_of(saved, part_bytes):
    return [partial(shard.parts, part_bytes) for shard in saved.shards]


def seeded(saved, shards, same_input=True, **settings):
    config, sources, coordinator = config_with(shards=shards, **settings), sources_of(saved, 50_000), saved.coordinator
    empty = Wired(config)
    for index in range(shards):
        replay = Replay(index, partial(Restorer, config.settings, 2, index))
        assert is_unseeded(config, index, empty.tables[config.topics.state])
        for writes in seed_shard(config, index, {}, replay, dealing.deal(sources, index, shards, same_input), {}):
            empty.deliver(writes)
        assert not is_unseeded(config, index, empty.tables[config.topics.state])
    empty.deliver(empty.merge.seed(coordinator, 0))
    wired = Wired(config, empty.tables)
    wired.deliver(wired.merge.requests(0))
    return wired


def labels_of(checkpoints):
    return {change.id: change.cluster for checkpoint in checkpoints for change in checkpoint.labels}


@pytest.mark.parametrize(("old", "new"), [(1, 4), (4, 3), (4, 1), (2, 2), (3, 32)])
def test_every_point_keeps_its_label_and_every_cluster_its_id_and_name(old, new):
    source = Wired(config_with(shards=old))
    source.feed(blobs(range(12_000)))
    labels = labels_of(source.settle())
    source.deliver(source.merge.rename(1, "one"))
    wired = seeded(exported(source), new)
    assert labels_of(wired.turn(merge=False)) == labels
    assert not labels_of(wired.settle()) and wired.merge.coordinator.overview.predictor_of("")
    wired.feed(blobs(range(12_000, 20_000)))
    wired.settle()
    assert {record.id: record.name for record in wired.merge.coordinator.overview.clusters.values()} == {
        0: None,
        1: "one",
        2: None,
    }
    assert sum(task.shard.points for task in Wired(wired.config, wired.tables).shards) == 20_000


@pytest.mark.parametrize(("old", "new"), [(2, 3), (4, 2)])
def test_every_group_goes_on_with_its_labels_and_its_predictor(old, new):
    source = Wired(config_with(shards=old))
    for number, (group, size) in enumerate({"large": 2000, "é": 90, "lone": 1}.items()):
        batch = blobs(range(3000 * number, 3000 * number + size))
        source.feed(replace(batch, groups=Texts.from_strings([group] * size)))
    labels, before = labels_of(source.settle()), source.merge.coordinator.overview
    wired = seeded(exported(source), new)
    assert labels_of(wired.turn(merge=False)) == labels and not labels_of(wired.settle())
    after = wired.merge.coordinator.overview
    assert {at: (own.group, own.size) for at, own in after.clusters.items()} == {
        at: (own.group, own.size) for at, own in before.clusters.items()
    }
    assert len(after.clusters) == 6 and after.groups.keys() == before.groups.keys()
    assert all(map(after.predictor_of, after.groups))


def test_a_crash_at_any_step_of_an_import_leaves_the_shard_whole_or_empty():
    source, kafka = Wired(config_with()), Kafka()
    source.feed(blobs(range(300)))
    source.settle()
    config, sources = source.config, sources_of(exported(source), 5000)

    def crash_later(_):
        if not next(steps_left, False):
            raise Crash

    crash_later.rarely = lambda: True
    for attempt in count(1):
        steps_left, entries = iter([True] * attempt), table_of(kafka.read(config.topics.state, 0))
        if not is_unseeded(config, 0, entries):
            break
        assert not ShardTask(config, 0, dict(entries)).shard.points
        with suppress(Crash):
            writer = TransactionalProducer(kafka, crash_later, "shard-0")
            writer.init_transactions(1)
            replay = Replay(0, partial(Restorer, config.settings, 2, 0))
            for key, value in list(entries.items()):
                replay.take(entries, key, value)
            for writes in seed_shard(config, 0, entries, replay, dealing.deal(sources, 0, 1, True), {}):
                commit(writer, writes)
            assert ShardTask(config, 0, entries, replay.restorer(entries)).shard.points == 300
    assert attempt > 8 and sorted(ShardTask(config, 0, entries).shard.ids().to_strings()) == sorted(names("", 300))


def test_another_setting_applies_to_an_import_at_once():
    source = Wired(config_with())
    source.feed(blobs(range(300)))
    source.settle()
    wired = seeded(exported(source), 2, n_clusters=2)
    wired.settle()
    assert len(wired.merge.coordinator.overview.clusters) == 2


def test_a_copy_taken_between_a_model_and_its_labels_is_whole():
    source = Wired(config_with(shards=2))
    source.feed(blobs(range(600)))
    source.turn()
    model = StreamClusterer.from_saved(exported(Wired(source.config, source.tables)))
    assert [len(model.members(cluster)) for cluster in model.clusters] == [c.size for c in model.clusters.values()]
    assert (model.predict([[0, 0], [30, 30], [60, 60]]) == model.labels(range(3))).all() and len(model.clusters) == 3


@pytest.mark.parametrize(("same_input", "points"), [(True, 299), (False, 300)])
def test_a_delete_still_overtakes_an_older_record_of_the_same_input(same_input, points):
    source, late = Wired(config_with(shards=2)), blobs([7])
    source.feed(blobs(range(300)))
    source.feed(replace(deletes(late.ids, 2), stamps=np.array([9]), sources=np.int32([1])))
    source.settle()
    wired = seeded(exported(source), 3, same_input)
    wired.feed(replace(late, stamps=np.array([5])))
    assert sum(task.shard.points for task in wired.shards) == points


def test_reading_goes_on_before_the_first_point_that_was_still_in_a_block():
    shards = [
        ShardProgress(5, marks={0: Mark(0, 90, 0)}, positions={0: Position("t", 0, 100)}),
        ShardProgress(7, marks={0: Mark(0, 60, 0)}, positions={1: Position("t", 0, 40)}),
    ]

    def offsets(block_ends, **labelled):
        known = {int(name[1:]): Position("", 0, offset) for name, offset in labelled.items()}
        return [at.offset for at in resume_positions(shards, dict(enumerate(block_ends)), known).values()]

    assert offsets([5, 7]) == [100, 40]
    assert offsets([6, 7], p1=30) == [90, 30]
    assert offsets([6, 8]) == [60, 0]
    assert offsets([6, 8], p0=80, p1=40) == [80, 40]


def test_another_topics_offsets_name_other_points():
    log, old = InputLog("other", "u", {0: range(3, 9)}), {0: Position("t", 1, 100), 1: Position("t", 0, 5)}
    [position] = starting_positions(old, log, same_input=False).values()
    assert (position.topic_id, position.generation, position.offset) == ("u", 2, 3)
