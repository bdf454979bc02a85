"""A user who corrects the clusters while owners crash, and the audit of what became of that."""

import random
from contextlib import suppress

from streamproc.engine.corrections import Request
from streamproc.pipeline.kafka import transactions as writes
from streamproc.pipeline.tasks.merge import MergeTask


class User:
    def __init__(self, seed, labelled_ids):
        self._random, self._labelled_ids = random.Random(seed), labelled_ids
        self.confirmed, self.maybe_undone, self.undone = {}, set(), set()

    def correct(self, task, writer, now):
        """A crash leaves it open whether the change was committed."""
        pick, overview = self._random, task.coordinator.overview
        clusters, standing = list(overview.clusters), list(overview.corrections)
        if not clusters or pick.random() < 0.4:
            return
        wishes = [Request(split=pick.choice(clusters)), *pick.sample(standing, min(1, len(standing)))]
        if len(clusters) > 1:
            wishes.append(Request(merge=pick.sample(clusters, 2)))
        if groups := self._labelled_ids():
            group = overview.clusters[target := pick.choice(clusters)].group
            if ids := [point for point, own in groups.items() if own == group]:
                wishes += [
                    Request(assign=pick.sample(ids, min(4, len(ids))), to=to, group=group) for to in ("new", target)
                ]
        wish = pick.choice(wishes)
        with suppress(ValueError):  # a cluster that cannot be split, or two of different groups
            record, records = task.correct(wish, now)
            self.maybe_undone |= {wish} if isinstance(wish, int) else set()
            writes.commit(writer, records)
            if isinstance(wish, int):
                self.undone.add(wish)
            else:
                assert record.id not in self.confirmed, "a correction was lost, and its number given out again"
                self.confirmed[record.id] = wish

    def audit(self, expected, published, config, merge_state):
        coordinator = MergeTask(config, merge_state).coordinator
        stored = coordinator.overview.corrections
        assert not self.undone & stored.keys(), "a correction that was undone is back"
        for number, wish in self.confirmed.items():
            assert wish.assign or number in stored or number in self.maybe_undone, "a correction was lost"
        assert not any(record.pending for record in stored.values()), "a correction was never applied"
        for merger in coordinator.mergers.values():
            self._audit_assignments(merger, expected, published, config)

    def _audit_assignments(self, merger, expected, published, config):
        wanted = {}
        for entry in merger.ledger.entries:
            if entry.record.split is not None:
                wanted.clear()  # it may have cut any earlier assignment's cluster
            target = entry.made if entry.record.to == "new" else entry.record.to
            while target in merger.lineage.merged_into:
                target = merger.lineage.merged_into[target]
            for point, place in zip(entry.record.assign or (), entry.balls.centres.tolist(), strict=True):
                assert config.settings.window or point in expected.points, "a deleted point is still in a correction"
                if expected.points.get(point) == place:
                    wanted[point] = target
        for point, target in wanted.items():
            label = published.labels[point]["cluster"]
            assert label == target or (label >= 0 and target not in published.clusters), "an assigned point has left"
