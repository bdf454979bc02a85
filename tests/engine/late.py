"""The engine as workers run it: summaries and models are on their way for several rounds, while points keep coming."""

from collections import deque

import numpy as np

from streamproc import StreamClusterer
from streamproc.engine.clusterer import EVERYTHING, Update
from streamproc.engine.merge.coordinator import Coordinator
from streamproc.engine.messages import LabelChanges
from streamproc.engine.shard.shard import Shard


class Prompt(StreamClusterer):
    """Every model arrives at once."""

    def round(self):
        return self.refresh()


class Late(StreamClusterer):
    """`round` lets one merge interval pass. `refresh` lets as many pass as it takes for the input so far to show."""

    is_late = True
    SUMMARY_ROUNDS = (2, 1, 2, 2)  # by shard
    MODEL_ROUNDS = (2, 3, 1, 2)

    def _reset(self):
        super()._reset()
        self._summaries, self._models = (
            [deque([None] * rounds) for rounds in delays] for delays in (self.SUMMARY_ROUNDS, self.MODEL_ROUNDS)
        )
        self._arrived = {}

    def round(self):
        self._follow_settings()
        newest = max(shard.newest for shard in self._shards)
        for shard in self._shards:
            shard.note_newest(newest)
            if report := _passed(self._summaries[shard.index], shard.report(whole=True)):
                self._arrived[shard.index] = report
                self._coordinator.take(report)
        events, answers = self._merge()
        for shard in self._shards:
            if answer := _passed(self._models[shard.index], answers.get(shard.index)):
                shard.follow(answer)
        version = self._coordinator.version
        return Update(
            LabelChanges.concatenate([shard.drain(EVERYTHING) for shard in self._shards], version), events, version
        )

    def refresh(self):
        if self._coordinator is None:
            return super().refresh()
        updates = []
        for _ in range(max(self.SUMMARY_ROUNDS) + max(self.MODEL_ROUNDS) + 1):
            updates.append(self.round())
            self._meanwhile()
        changes = LabelChanges.concatenate([update.changes for update in updates], updates[-1].model)
        return Update(changes, [event for update in updates for event in update.events], updates[-1].model)

    def crash(self):
        """All go on from their stored state. The summaries are lost, and the models wait on their topic."""
        shape, models = (self._settings, self.n_features_in_), self._models
        self._shards = [Shard.restore(*shape, shard.index, shard.parts(1 << 20)) for shard in self._shards]
        self._coordinator = Coordinator.restore(*shape, self._coordinator.state())
        self._summaries, self._arrived = [deque([None] * len(queue)) for queue in self._summaries], {}
        self._models = models

    def _merge(self):
        coordinator = self._coordinator
        if len(self._arrived) < len(self._shards):
            return [], {}
        due = [group for group in coordinator.waiting if coordinator.is_behind(group) and coordinator.can_place(group)]
        outcome = coordinator.conclude({group: coordinator.merge_group(group, self._latest) for group in due})
        return outcome.events, outcome.answers

    def _meanwhile(self):
        pass

    def _give_orders(self, merger):
        """Models bring them."""


class LateAndReporting(Late):
    """In each round of a `refresh` every point is sent again, so that no cell lives to see its model."""

    def _reset(self):
        super()._reset()
        self._sent = {}

    def upsert(self, ids, X, timestamps=None):
        super().upsert(ids, X, timestamps)
        self._sent |= dict(zip(ids, np.asarray(X, float), strict=True))

    def delete(self, ids):
        super().delete(ids)
        for point in ids:
            self._sent.pop(point, None)

    def _meanwhile(self):
        if self._sent:
            ids = list(self._sent)
            super().upsert(ids, np.array(list(self._sent.values())), self.details(ids).time)


def _passed(queue, message):
    queue.append(message)
    return queue.popleft()
