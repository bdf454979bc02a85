"""The corrections in force, with all that is stored of them."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from streamproc.engine.corrections import MAX_CORRECTIONS, MAX_PLACES, Correction, Request, Unknown
from streamproc.engine.merge.identify.corrections.regions import Region, most_pieces
from streamproc.engine.messages import Cluster
from streamproc.engine.neighbourhoods import Balls
from streamproc.engine.orders import Orders, Reply


class Entry(msgspec.Struct, frozen=True, eq=False):
    record: Correction
    revision: int  # of the ledger that first had it
    token: str  # a request that is sent again has the same
    room: int  # the places that it may take, while it is pending
    region: Region | None = None  # of a merge or a split
    balls: Balls = msgspec.field(default_factory=Balls.concatenate)  # one for each assigned point
    sources: list[int] = []  # the cluster that each was taken from
    made: int | None = None  # the cluster that points were assigned to as a new one
    is_alone: bool = False  # in the last model, its cluster had no points but assigned ones and their followers

    @property
    def places(self) -> int:
        return self.room if self.record.pending else len(self.region.sides if self.region else self.balls)

    @property
    def points(self) -> list[str]:
        return list(filter(None, self.region.members)) if self.region else self.record.assign or []

    def without(self, deleted: Mapping[str, int]) -> "Entry":
        gone = {point for point in self.points if deleted.get(point, 0) >= self.record.id}
        if not gone:
            return self
        if self.region:
            return replace(self, region=self.region.take(np.array([at not in gone for at in self.region.members])))
        record = replace(self.record, assign=[point for point in self.points if point not in gone])
        rows = np.flatnonzero([point not in gone and not record.pending for point in self.points])
        return replace(self, record=record, balls=self.balls.take(rows), sources=[self.sources[row] for row in rows])


class Ledger(msgspec.Struct, frozen=True, eq=False):
    """Replaced whenever it changes."""

    revision: int = 0
    last_number: int = 0
    entries: list[Entry] = []  # the oldest first
    undone: list[Entry] = []  # since the last model, whose labels still show them

    @property
    def records(self) -> dict[int, Correction]:
        return {entry.record.id: entry.record for entry in self.entries}

    @property
    def is_applied(self) -> bool:
        return not self.undone and not any(entry.record.pending for entry in self.entries)

    def orders(self) -> Orders:
        pending = [entry.record for entry in self.entries if entry.record.pending]
        return Orders(
            self.revision,
            {point: entry.record.id for entry in self.entries for point in entry.points},
            [point for record in pending for point in record.assign or ()],
            [record.split for record in pending if record.split is not None],
            Balls.concatenate([entry.balls for entry in self.entries]),
        )

    def adding(
        self,
        request: Request,
        live: Mapping[int, Cluster],
        now: float,
        token: str,
        number: int,
        others: Iterable["Ledger"],
    ) -> tuple["Ledger", int]:
        """Also gives the correction's number. Raises Unknown for a cluster that is not live, and else ValueError.

        The limits hold for all ledgers together, and the `others` are those of the other groups.
        """
        if again := [entry.record.id for entry in self.entries if token and entry.token == token]:
            return self, again[0]
        if ended := [cluster for cluster in request.clusters if cluster not in live]:
            raise Unknown(f"no live cluster has the id {ended[0]}")
        sizes = [live[cluster].size for cluster in request.clusters]
        if request.split is not None and (sizes[0] < 2 or live[request.split].radius == 0):
            raise ValueError(f"cluster {request.split} cannot be split, as all its points are in one place")
        standing = [entry for ledger in (self, *others) for entry in ledger.entries]
        if len(standing) >= MAX_CORRECTIONS:
            raise ValueError(f"there are {MAX_CORRECTIONS:,} corrections, which is the limit: undo one first")
        room = len(request.assign) if request.assign else most_pieces(sizes if request.merge else 2 * sizes)
        if room + sum(entry.places for entry in standing) > MAX_PLACES:
            raise ValueError(f"all corrections together may hold {MAX_PLACES:,} places: undo some first")
        record = Correction(**asdict(request), id=number, time=now, pending=True)
        entries = [*self.entries, Entry(record, self.revision + 1, token, room)]
        return Ledger(self.revision + 1, record.id, entries, self.undone), record.id

    def undoing(self, number: int) -> "Ledger":
        """Raises Unknown."""
        if number not in self.records:
            raise Unknown(f"no correction has the number {number!r}")
        undone = [entry for entry in self.entries if entry.record.id == number and not entry.record.pending]
        return self.with_entries([at for at in self.entries if at.record.id != number], self.undone + undone)

    def with_entries(self, entries: list[Entry], undone: Sequence[Entry] = ()) -> "Ledger":
        """Itself if nothing differs. An assignment with no point left is dropped."""
        entries = [entry for entry in entries if entry.record.assign != []]
        if entries == self.entries and list(undone) == self.undone:
            return self
        return Ledger(self.revision + 1, self.last_number, entries, list(undone))

    def without_deleted(self, replies: Sequence[Reply]) -> "Ledger":
        deleted = {point: last for reply in replies for point, last in reply.deleted.items()}
        return self.with_entries([entry.without(deleted) for entry in self.entries] if deleted else self.entries)
