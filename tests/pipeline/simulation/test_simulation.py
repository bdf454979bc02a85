import numpy as np
import pytest

from streamproc.engine.codec import FormatError
from streamproc.engine.merge.identify.corrections.ledger import Ledger
from streamproc.engine.merge.identify.corrections.step import Corrector
from streamproc.engine.merge.identify.drift import Drift
from streamproc.engine.merge.identify.recall import LastModel
from streamproc.engine.merge.themes import step as themes
from streamproc.engine.shard.chronicle import Chronicle, ChroniclePart
from streamproc.pipeline.kafka import transactions as writes
from streamproc.pipeline.tasks import checkpoint, reporter, route, shard
from streamproc.pipeline.tasks.lookahead import LookAhead
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.tombstones import TombstoneSweep
from streamproc.pipeline.wire import blocks, chunks, summaries
from streamproc.pipeline.wire.outputs import cluster_value
from tests.pipeline.simulation.world import World

SEEDS = 200
WRITTEN_BY = {
    "shard": ("labels", "rejects", "summaries", "state"),
    "merge": ("merges", "models", "clusters", "events", "metrics"),
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that a few hundred points meet every bound."""
    monkeypatch.setattr(chunks, "PAYLOAD_BYTES", 2000)
    monkeypatch.setattr(blocks, "PAYLOAD_BYTES", 1000)
    monkeypatch.setattr(shard, "MAX_LABELS", 25)
    monkeypatch.setattr(shard, "MAX_LABELS_WITH_FIELDS", 25)
    monkeypatch.setattr(reporter, "MOST_GROUPS", 2)
    monkeypatch.setattr(summaries, "SMALL_BYTES", 400)
    monkeypatch.setattr(themes, "FEWEST_CLUSTERS", 2)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(SEEDS // 2), range(SEEDS // 2, SEEDS)], ids=["low", "high"])
def test_the_promise_holds_through_a_crash_at_every_step(seeds):
    crashed_at = set()
    for seed in seeds:
        try:
            crashed_at |= World(seed).run().faults.crashed_at
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    steps = {
        f"{when} delivery to sim-{topic}" for when in ("before", "after") for topic in ("blocks", "state", "merges")
    }
    for role, topics in WRITTEN_BY.items():
        steps |= {f"{when} {step}" for when in ("before", "after") for step in (f"fencing {role}", f"{role} commits")}
        steps |= {f"before {role} begins", *(f"before {role} writes sim-{topic}" for topic in topics)}
    assert crashed_at == steps


def commit_in_two(is_first):
    def broken(writer, all_writes, commit=writes.commit):
        all_writes = list(all_writes)
        commit(writer, [write for write in all_writes if is_first(write.topic)])
        commit(writer, [write for write in all_writes if not is_first(write.topic)])

    return broken


def barrier_before_fence(writer, plain, barrier):
    [offset] = writes.deliver(plain, [barrier])
    writer.init_transactions(1)
    return offset


def deliver_a_step_late(plain, new_writes):
    writes.deliver(plain, getattr(plain, "held", []))
    plain.held = new_writes
    return [0 for write in new_writes for _ in write.values]


def without_marks(value, marks, epoch):
    return blocks.unseen_rows(value, {})


def rename_on_the_topic_alone(task, number, name, kind="cluster", rename=MergeTask.rename):
    if kind == "theme":
        return rename(task, number, name, kind)
    record = task.coordinator.rename(number, name).clusters[number]
    return [writes.Write("sim-clusters", 0, [b"%d" % number], [cluster_value(record)])]


def add_whole_counts(chronicle, part, restore=Chronicle.restore):
    restore(chronicle, ChroniclePart(part.counts, part.owners, part.upserts, is_whole=False))


def expire_as_outliers(chronicle, times, published, standing, *groups, note=Chronicle.note_expired):
    note(chronicle, times, published.clip(max=-1), standing, *groups)


BROKEN = {
    "counts not stored": (Chronicle, "save", lambda self, whole: ChroniclePart()),
    "counts restored twice": (Chronicle, "restore", add_whole_counts),
    "counts without their labels": (Chronicle, "note_expired", expire_as_outliers),
    "labels before state": (writes, "commit", commit_in_two(lambda topic: topic == "sim-labels")),
    "state before labels": (writes, "commit", commit_in_two(lambda topic: topic == "sim-state")),
    "events before the id counter": (writes, "commit", commit_in_two(lambda topic: topic == "sim-events")),
    "names not stored": (MergeTask, "rename", rename_on_the_topic_alone),
    "barrier before fence": (writes, "take_over", barrier_before_fence),
    "position before blocks": (route, "deliver", deliver_a_step_late),
    "repeats applied": (shard, "unseen_rows", without_marks),
    "deletes forgotten at once": (TombstoneSweep, "due", lambda self, next_block: 2**62),
    "no look-ahead when full": (LookAhead, "show", lambda self, partition, decoded: None),
}
# The harm that each one must be seen to do. Some seeds meet another of its effects first.
HARM = {
    "counts not stored": "a point is missing from the counts",
    "counts restored twice": "a point was counted twice",
    "counts without their labels": "a point is counted under another cluster",
    "labels before state": "a point got its first label twice",
    "state before labels": "a label follows one that was never published",
    "events before the id counter": "a cluster id was given out twice",
    "names not stored": "a cluster lost its name",
    "barrier before fence": "is newer than the manifest",
    "position before blocks": "a revision was lost",
    "repeats applied": "a revision was applied twice",
    "deletes forgotten at once": "a point that is gone has a label",
    "no look-ahead when full": "a shard stayed paused",
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", BROKEN)
def test_the_audit_catches_a_broken_order(fault, monkeypatch):
    monkeypatch.setattr(*BROKEN[fault])
    others = set()
    for seed in range(SEEDS):
        try:
            World(seed).run()
        except (AssertionError, FormatError) as error:
            if HARM[fault] in str(error):
                return
            others.add(str(error))
    pytest.fail(f"no seed showed that {HARM[fault]}, but only {others}")


def test_the_audit_catches_ids_that_ride_on_cells_alone(monkeypatch):
    monkeypatch.setattr("streamproc.engine.shard.shard.reopen_listed_cells", lambda groups, group, model: None)
    monkeypatch.setattr(
        LastModel, "labels_of", lambda self, summary: (summary.cells.clusters, np.zeros(len(summary.cells.uids), bool))
    )
    monkeypatch.setattr(Drift, "destination", lambda self, cluster: None)
    with pytest.raises(AssertionError, match="that the input does not imply"):
        for seed in range(8, SEEDS, 32):
            World(seed).run()


def test_the_audit_catches_refusals_that_are_not_told(monkeypatch):
    monkeypatch.setattr(checkpoint, "as_rejects", lambda *_: ())
    with pytest.raises(AssertionError, match="a point changed its group without leave"):
        for seed in range(64, 96, 4):
            World(seed).run()


def correct_in_memory(task, wanted, time):
    coordinator = task.coordinator
    return (coordinator.undo(wanted) if isinstance(wanted, int) else coordinator.correct(wanted, time))[0], []


@pytest.mark.parametrize(
    ("fault", "harm"),
    [
        (
            (Ledger, "without_deleted", lambda self, replies: self.with_entries(self.entries)),
            "a deleted point is still",
        ),
        ((Corrector, "_assign", lambda self, entry, groups: None), "an assigned point has left"),
        ((MergeTask, "correct", correct_in_memory), "a correction was lost"),
    ],
    ids=["deletes unheeded", "assignments unheeded", "not stored"],
)
def test_the_audit_catches_broken_corrections(fault, harm, monkeypatch):
    monkeypatch.setattr(*fault)
    with pytest.raises(AssertionError, match=harm):
        for seed in (seed for seed in range(SEEDS) if seed & 24 == 16):
            World(seed).run()
