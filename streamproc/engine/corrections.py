"""What users may ask of the clusters: merge some, split one, or assign points."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Literal

import msgspec

MAX_CORRECTIONS = 1000
MAX_MERGED = 100  # clusters in one correction
MAX_ASSIGNED = 1000  # points in one correction
MAX_PLACES = 20_000  # in all corrections: assigned points, and the pieces that stand for clusters


Presence = tuple[dict[str, str], list[str]]  # of some ids: the live with their groups, and those that have just expired


class Unknown(KeyError):
    """A correction names a cluster, a point or a number that is not there."""

    def __str__(self) -> str:
        return str(self.args[0])


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of the three kinds."""

    merge: list[int] | None = None
    split: int | None = None
    assign: list[str] | None = None
    to: int | Literal["new"] | None = None
    group: str | None = None  # never a user's to give: it is that of the points or clusters

    @staticmethod
    def of(
        merge: Iterable[object] | None = None,
        split: object = None,
        assign: Iterable[str] | None = None,
        to: object = None,
    ) -> "Request":
        """From what a user gave. Raises ValueError, or Unknown for a number that no cluster can have."""
        if sum(part is not None for part in (merge, split, assign)) != 1:
            raise ValueError("a correction needs exactly one of merge, split and assign")
        if (assign is None) != (to is None):
            raise ValueError('assign and to go together, where to is a cluster or "new"')
        if assign is not None:
            return Request(assign=_points(assign), to="new" if isinstance(to, str) and to == "new" else _cluster_id(to))
        return Request(split=_cluster_id(split)) if merge is None else Request(merge=_cluster_ids(merge))

    @property
    def clusters(self) -> list[int]:
        return [*(self.merge or ()), *(named for named in (self.split, self.to) if isinstance(named, int))]

    def of_live_points(self, presence: Sequence[Presence], within: str | None = None) -> "Request":
        """From each shard's live and just expired points. Raises Unknown for any other, and if none is live.

        Raises ValueError if they are of several groups. Only those `within` one count, if that is given.
        A window may take a point at any moment between a user's look at it and the correction.
        """
        live = {point: group for groups, _ in presence for point, group in groups.items() if within in (None, group)}
        expired = {point for _, points in presence for point in points}
        if missing := [at for at in self.assign or () if at not in live and not (live and at in expired)]:
            others = f", nor {len(missing) - 1:,} more of those ids" if len(missing) > 1 else ""
            raise Unknown(f"no live point has the id {missing[0]!r:.200}{others}")
        points = [point for point in self.assign or () if point in live]
        return Request(assign=points, to=self.to, group=one_group(map(live.__getitem__, points)) or None)


class Correction(Request, frozen=True, kw_only=True):
    """A request that is in force. Deleted points have left its `assign`."""

    id: int = msgspec.field(name="correction")
    time: float  # when it was made; in Python, the newest event time then
    pending: bool  # no merge has applied it yet


def one_group(groups: Iterable[str]) -> str:
    """The group of all that a correction names. Raises ValueError if there are several."""
    first, *others = dict.fromkeys(groups)
    if others:
        raise ValueError(f"a correction stays within one group, and this one spans {first!r} and {others[0]!r}")
    return first


def correction_number(value: object) -> int:
    """From what a user gave. Raises ValueError."""
    return _whole_number(value, "a correction's number")


def _points(ids: Iterable[str]) -> list[str]:
    points = list(dict.fromkeys(ids))
    if not 1 <= len(points) <= MAX_ASSIGNED:
        raise ValueError(f"one correction assigns from 1 to {MAX_ASSIGNED:,} points, not {len(points):,}")
    try:
        "".join(points).encode()
    except UnicodeEncodeError:
        raise ValueError("an id is not valid text") from None
    return points


def _cluster_ids(clusters: object) -> list[int]:
    if isinstance(clusters, str | bytes) or not isinstance(clusters, Iterable):
        raise ValueError(f"a merge takes a list of clusters, not {clusters!r:.40}")
    ids = list(dict.fromkeys(map(_cluster_id, clusters)))
    if not 2 <= len(ids) <= MAX_MERGED:
        raise ValueError(f"a merge takes from 2 to {MAX_MERGED} different clusters, not {len(ids):,}")
    return ids


def _cluster_id(value: object) -> int:
    if not 0 <= (cluster := _whole_number(value, "a cluster's id")) < 2**31:
        raise Unknown(f"no live cluster has the id {value}")
    return cluster


def _whole_number(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{what} is a whole number, not {value!r:.40} ({type(value).__name__})")
    return int(value)
