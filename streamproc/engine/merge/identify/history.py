"""What is remembered of earlier models, so that clusters keep their ids."""

from collections.abc import Collection, Iterable, Mapping
from typing import Self, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from streamproc.engine.codec import FormatError
from streamproc.engine.merge.identify.corrections.ledger import Ledger
from streamproc.engine.merge.identify.margins import Doubt
from streamproc.engine.merge.identify.shapes import Shape
from streamproc.engine.messages import Cluster, Ended
from streamproc.kernels.arrays import Ints

Entry = TypeVar("Entry")


class Likeness(msgspec.Struct, frozen=True, array_like=True, eq=False):
    """What a cluster is known by, also after it has ended."""

    usual: Shape  # follows the members, but not the last few of a cluster that fades
    named: Shape | None = None  # as it was when named, and drawn along only if the whole cluster moves
    witnesses: list[int] = []  # of one that was absorbed; see `Drift`

    @property
    def shapes(self) -> list[Shape]:
        return [self.named, self.usual] if self.named else [self.usual]


class Layout(msgspec.Struct, frozen=True, eq=False):
    """The cells' clusters under settings that have since changed."""

    keys: Ints  # ascending
    clusters: Ints
    arrivals: int  # upserts until then


class History(msgspec.Struct, eq=False):
    """Stored as part of the merge's state, so a new field needs a default."""

    next_id: int = 0  # above every id that the group has had
    clusters: dict[int, Cluster] = {}
    warming_up: bool = False  # as it is anyway until there is a cluster
    shard_arrivals: list[int] = []  # upserts that the last model saw
    formed: dict[int, int] = {}  # upserts to all shards when each cluster was formed
    merged_into: dict[int, int] = {}  # for ever, as expired counts keep their ids. Replaced, never changed in place
    witnesses: Ints = msgspec.field(default_factory=lambda: np.zeros((0, 2), np.int64))  # see `Drift`; by cluster id
    ended: dict[int, Ended] = {}  # the latest last. Replaced, never changed in place
    likenesses: dict[int, Likeness] = {}  # of live and ended clusters that have had enough points
    doubts: dict[int, Doubt] = {}  # of the clusters that recent cuts would have changed
    cut_settings: str = ""  # of the last model
    layouts: dict[str, Layout] = {}  # by cut settings, the latest last
    has_new_layouts: bool = False  # from the last model
    corrections: Ledger = Ledger()  # in no part but a whole one, so that deleted points leave the stored state
    unchanged: list[int] = []  # in a stored part: the clusters, live or ended, that are in the parts before it

    @property
    def is_warming_up(self) -> bool:
        return self.warming_up or self.next_id == 0

    def rename(self, record: Cluster) -> None:
        """Take a live cluster's record with another name. The name is given to the cluster as it is now."""
        self.clusters = self.clusters | {record.id: record}
        if likeness := self.likenesses.get(record.id):
            self.likenesses[record.id] = replace(likeness, named=likeness.usual if record.name else None)

    def about(self, clusters: Collection[int]) -> "History":
        """One to work on, in which only these of its clusters are live. It shares the likenesses."""
        if len(clusters) == len(self.clusters):
            return self
        return replace(
            self,
            clusters=_only(self.clusters, clusters),
            formed=_only(self.formed, clusters),
            doubts=_only(self.doubts, clusters),
            witnesses=self._witnesses_of(clusters),
        )

    def take_back(self, copy: "History", clusters: Collection[int]) -> None:
        """Take all but the live records from one that was `about` these clusters."""
        if copy is self:
            return
        others = self.witnesses[~np.isin(self.witnesses[:, 0], list(clusters))]
        copy.clusters, copy.witnesses = self.clusters, np.concatenate([others, copy.witnesses])
        copy.formed = spliced(self.formed, clusters, copy.formed)
        copy.doubts = spliced(self.doubts, clusters, copy.doubts)
        for name in History.__struct_fields__:
            setattr(self, name, getattr(copy, name))

    def part(self, changed: Collection[int]) -> Self:
        """A copy to store, without what is known of other clusters than these."""
        return replace(
            self,
            clusters=_only(self.clusters, changed),
            formed=_only(self.formed, changed),
            ended={cluster: record for cluster, record in self.ended.items() if cluster in changed},
            likenesses=_only(self.likenesses, changed),
            merged_into=_only(self.merged_into, changed),
            witnesses=self._witnesses_of(changed),
            layouts=self.layouts if self.has_new_layouts else {},
            corrections=Ledger(),
            unchanged=[cluster for cluster in (*self.clusters, *self.ended) if cluster not in changed],
        )

    def after(self, earlier: "History") -> Self:
        """The whole, from this part and all that came before it. Raises FormatError."""
        unchanged = set(self.unchanged)
        if unchanged - earlier.clusters.keys() - earlier.ended.keys():
            raise FormatError("a part of the merge's state is missing")
        live = {cluster: record for cluster, record in earlier.clusters.items() if cluster in unchanged} | self.clusters
        return replace(
            self,
            clusters=dict(sorted(live.items())),
            formed=_only(earlier.formed | self.formed, sorted(live)),
            ended={cluster: record for cluster, record in earlier.ended.items() if cluster in unchanged} | self.ended,
            likenesses={at: each for at, each in earlier.likenesses.items() if at in unchanged} | self.likenesses,
            merged_into={old: new for old, new in earlier.merged_into.items() if old not in live} | self.merged_into,
            witnesses=np.concatenate([earlier._witnesses_of(unchanged), self.witnesses]),
            layouts=self.layouts if self.has_new_layouts else self.layouts or earlier.layouts,
            corrections=self.corrections if self.corrections.revision else earlier.corrections,
            unchanged=[],
        )

    def _witnesses_of(self, clusters: Iterable[int]) -> Ints:
        return self.witnesses[np.isin(self.witnesses[:, 0], list(clusters))]


def spliced(table: dict[int, Entry], replaced: Iterable[int], new: Mapping[int, Entry]) -> dict[int, Entry]:
    """A copy with the `new` entries in place of those that are `replaced`. Ids that ascend in both still do."""
    last, table = next(reversed(table), -1), table.copy()
    for cluster in replaced:
        if cluster not in new:
            table.pop(cluster, None)
    is_in_order = all(cluster > last or cluster in table for cluster in new)
    table |= new
    return table if is_in_order else {cluster: table[cluster] for cluster in sorted(table)}


def _only(table: Mapping[int, Entry], clusters: Iterable[int]) -> dict[int, Entry]:
    return {cluster: table[cluster] for cluster in clusters if cluster in table}
