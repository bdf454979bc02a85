"""What goes into and comes out of a shard and the merger. `codec` encodes all of it."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamproc.engine.orders import Orders, Reply
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Floats, Int32s, Ints, Reals, rows_of

OUTLIER = -1
NO_LABEL = -2  # never published, or published as a tombstone
UNSTAMPED = -(2**63)  # a revision that nothing can overtake, so its delete need not be remembered
DIRECT = -1  # the source of a call in Python, which comes after all that is stored, whatever the stamps
NO_WITNESS = 2**31  # above every id's hash

MAX_ID_BYTES = 1024
MAX_KEPT_BYTES = 4096
MAX_GROUP_BYTES = 256
UNGROUPED = ""  # the one group of an app that has none
MAX_CAPTION_BYTES = 1000
LEAF_SAMPLE = 8  # captions that a summary has of each cell
CAPTION_END = b"\xff"  # which UTF-8 never holds
AXES_UP_TO = 64  # dimensions; above it a leaf keeps one variance, which halves its size


class Batch(msgspec.Struct, frozen=True, eq=False):
    """Upserts and deletes, one a row, in log order. A delete's vector and time are ignored."""

    ids: Texts  # UTF-8, at most MAX_ID_BYTES each
    vectors: Reals  # (n, dimensions), in the user's units, with no `Space.faults`
    deleted: Bools
    times: Floats  # event time in seconds, finite; never orders revisions
    stamps: Ints  # when received, in ms; orders revisions from different sources, and caps the clock if above 0
    sources: Int32s  # input partition, or DIRECT
    kept: Texts  # opaque bytes that come back with labels and exemplars, at most MAX_KEPT_BYTES each
    captions: Texts | None = None  # UTF-8, at most MAX_CAPTION_BYTES each: stored for keywords, and never published
    truncated: Bools | None = None  # the embedder read only the beginning of the text
    partial: Bools | None = None  # `kept` is a JSON object, in which null stands for the point's current value
    groups: Texts | None = None  # UTF-8, 1 to MAX_GROUP_BYTES each; None if all are UNGROUPED

    def __len__(self) -> int:
        return len(self.deleted)

    def take(self, rows: Ints | Bools) -> "Batch":
        return Batch(*take_columns(self, rows))


Refusal = Literal["regrouped", "too_many_groups"]  # why a shard did not store an upsert


class Applied(NamedTuple):
    overwrites: int  # upserts of a live point
    refused: dict[int, Refusal]  # by row


class LabelChange(NamedTuple):
    id: str
    cluster: int | None  # None when the point was deleted or expired
    previous: int | None
    membership: float
    nearest: int | None  # for an outlier
    score: float | None

    @property
    def group(self) -> str | None:
        return None


class GroupLabelChange(NamedTuple):
    """The same in a model that has groups."""

    id: str
    cluster: int | None
    previous: int | None
    membership: float
    nearest: int | None
    score: float | None
    group: str | None  # None where there is no point


class LabelChanges(msgspec.Struct, frozen=True, eq=False):
    """One row for each point whose label or kept bytes differ from those last published. Yields `LabelChange`s."""

    ids: Texts
    cluster: Int32s  # OUTLIER, or NO_LABEL for a tombstone
    previous: Int32s  # NO_LABEL the first time and after a tombstone
    nearest: Int32s  # an outlier's nearest cluster; OUTLIER while there is none
    membership: Floats
    score: Floats  # NaN where there is no point, as is the next
    time: Floats
    kept: Texts
    model: int
    groups: Texts | None = None  # None in an app without groups; empty where there is no point

    @classmethod
    def unknown(cls, ids: Texts, model: int) -> "LabelChanges":
        cluster, previous, nearest = (np.full(len(ids), label, np.int32) for label in (NO_LABEL, NO_LABEL, OUTLIER))
        score, time = np.full((2, len(ids)), np.nan)
        return cls(ids, cluster, previous, nearest, np.zeros(len(ids)), score, time, Texts.blank(len(ids)), model)

    @classmethod
    def concatenate(cls, parts: Sequence["LabelChanges"], model: int) -> "LabelChanges":
        parts = parts or [cls.unknown(Texts.blank(0), model)]
        groups = [part.groups or Texts.blank(len(part)) for part in parts]
        return cls(
            Texts.concatenate([part.ids for part in parts]),
            np.concatenate([part.cluster for part in parts]),
            np.concatenate([part.previous for part in parts]),
            np.concatenate([part.nearest for part in parts]),
            np.concatenate([part.membership for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.time for part in parts]),
            Texts.concatenate([part.kept for part in parts]),
            model,
            Texts.concatenate(groups) if any(part.groups is not None for part in parts) else None,
        )

    def __len__(self) -> int:
        return len(self.cluster)

    def __iter__(self) -> Iterator[LabelChange | GroupLabelChange]:
        columns = (
            column.tolist() for column in (self.cluster, self.previous, self.membership, self.nearest, self.score)
        )
        groups = [None] * len(self) if self.groups is None else self.groups.to_strings()
        rows = zip(self.ids.to_strings(), *columns, groups, strict=True)
        for point, cluster, previous, membership, nearest, score, group in rows:
            now, before = (None if label == NO_LABEL else label for label in (cluster, previous))
            near = nearest if cluster == OUTLIER != nearest else None
            change = LabelChange(point, now, before, membership, near, None if now is None else score)
            yield change if group is None else GroupLabelChange(*change, group or None)


class Place(NamedTuple):
    """Orders the members of all shards. A point keeps its slot for life, so paging repeats and misses none."""

    rank: float  # minus the time if the newest come first; else minus the score for an outlier, and 0 for others
    slot: int  # -1 before the first member
    shard: int
    listing: int = 0  # names the ranks that shards keep for one walk through the outliers; 0 for the current ones


class Members(msgspec.Struct, frozen=True, eq=False):
    """Some of one shard's points that share a label, in the order of their places."""

    shard: int
    ranks: Floats
    slots: Ints
    ids: Texts
    kept: Texts
    scores: Floats
    times: Floats
    more: bool  # others follow
    forgotten: bool = False  # the shard no longer has the ranks of this listing
    groups: Texts | None = None  # None in an app without groups

    def first(self, count: int) -> "Members":
        rows = np.arange(count)
        columns = self.ranks[rows], self.slots[rows], self.ids.take(rows), self.kept.take(rows), self.scores[rows]
        more, groups = self.more or count < len(self.slots), self.groups and self.groups.take(rows)
        return Members(self.shard, *columns, self.times[rows], more, self.forgotten, groups)


class Intake(msgspec.Struct, frozen=True):
    """How many revisions have come, and how many of them had no effect, by cause."""

    upserts: int = 0
    tombstones: int = 0
    expired: int = 0  # upserts that were older than the window on arrival
    displaced: int = 0  # upserts that were older than all that `max_points` has room for
    overtaken: int = 0  # by a newer revision from another source
    unknown_tombstones: int = 0
    truncated: int = 0  # upserts, with their effect, of whose text the embedder read only the beginning
    refused: int = 0  # upserts that would have changed a point's group, or made one group too many

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(*map(operator.add, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))

    def __sub__(self, other: "Intake") -> "Intake":
        return Intake(*map(operator.sub, msgspec.structs.astuple(self), msgspec.structs.astuple(other)))

    def advice(self) -> list[str]:
        """A warning for each cause that accounts for most of the input."""
        warnings = []
        if 2 * self.expired > self.upserts:
            warnings.append("Most points were older than the window on arrival: check their times, or widen it.")
        if 2 * self.displaced > self.upserts:
            warnings.append("Most points were too old for max_points on arrival: check their times, or raise it.")
        if 2 * self.overtaken > self.upserts + self.tombstones:
            warnings.append("Most records lost to a newer one on another partition: key the records by id.")
        if 2 * self.unknown_tombstones > self.tombstones:
            warnings.append("Most deletes named no known id: check that they spell ids as the points do.")
        if 2 * self.truncated > self.upserts:
            warnings.append("Most texts were longer than the embedder reads: put what matters first, or split them.")
        return warnings


class TimeSample(msgspec.Struct, frozen=True, eq=False):
    """The ids that a shard was last given, for `clock`. An empty entry has -inf."""

    times: Floats
    received: Floats  # in seconds; inf if unknown
    certain: float = -np.inf  # what the shard has settled on so far

    @property
    def sampled(self) -> int:
        return int(np.count_nonzero(self.times > -np.inf))


class StreamTime(msgspec.Struct, frozen=True):
    """The window is measured from the later of these."""

    certain: float = -np.inf  # never goes back
    likely: float = -np.inf  # may rest on few ids, and go back when more have come
    sampled: int = 0  # how many ids the told shard's sample had then


class CellRows(msgspec.Struct, frozen=True, eq=False):
    """A shard's cells, one a row: its leaves, and its buffered points with weight 1."""

    uids: Ints  # ascending; never reused within the shard
    weights: Floats
    means: Floats  # in the inner space
    variances: Floats  # by axis; above AXES_UP_TO dimensions, one column with their mean
    dimensions: Floats  # that the members vary in; 0 where they are too few to tell
    copies: Floats  # how many other members equal a member, on average
    clusters: Int32s  # each cell's current label
    member_ids: Texts  # a typical member of each cell
    member_kept: Texts
    captions: Texts  # of up to LEAF_SAMPLE members in a random order, each with CAPTION_END; empty if points have none

    def take(self, rows: Ints | Bools) -> "CellRows":
        return CellRows(*take_columns(self, rows))

    @classmethod
    def concatenate(cls, parts: Sequence["CellRows"]) -> "CellRows":
        return parts[0] if len(parts) == 1 else cls(*concatenate_columns(parts))


class Activity(msgspec.Struct, frozen=True, eq=False):
    """When a shard's points came. Apart from `CellRows`, as `recent` changes with time alone, and leaves are large."""

    newest: float  # the stream's newest event time, as far as the shard knows
    arrivals: int  # how many upserts the shard has stored
    earliest: Floats  # one row a cell, from here on
    latest: Floats
    recent: Ints
    arrival: Floats  # the mean of its members' numbers among the `arrivals`
    witnesses: Ints  # the least hash of its members' ids; NO_WITNESS if that is not among the shard's least

    @property
    def columns(self) -> list[Any]:
        return [self.earliest, self.latest, self.recent, self.arrival, self.witnesses]

    def take(self, rows: Ints) -> "Activity":
        return Activity(self.newest, self.arrivals, *(column[rows] for column in self.columns))

    def followed_by(self, other: "Activity") -> "Activity":
        return Activity(self.newest, self.arrivals, *map(np.concatenate, zip(self.columns, other.columns, strict=True)))


class Summary(msgspec.Struct, frozen=True, eq=False):
    """All that the merge knows of one group in one shard. Its counts and numbers are the group's own."""

    shard: int
    revision: int  # rises whenever a point or a leaf changes
    model: int  # the last model applied; 0 before the first
    next_uid: int  # of the first cell to be made after this summary
    cells: CellRows
    published: dict[int, int]  # label -> number of points whose last published label it is
    leaves: int  # how many of the cells are leaves
    limited: bool  # the bound on the leaves has kept clumps together
    intake: Intake
    activity: Activity
    reply: Reply = Reply()
    group: str = UNGROUPED

    @classmethod
    def empty(cls, shard: int, like: "Summary") -> "Summary":
        """For a shard that has never heard of the group of `like`."""
        none = np.zeros(0, np.int64)
        activity = Activity(-np.inf, 0, *like.activity.take(none).columns)
        return cls(shard, 0, 0, 0, like.cells.take(none), {}, 0, False, Intake(), activity, group=like.group)

    @property
    def settled(self) -> bool:
        """Whether every live point's label is published."""
        labels, rows = np.unique(self.cells.clusters, return_inverse=True)
        counts = np.bincount(rows, self.cells.weights)
        return self.published == dict(zip(labels.tolist(), counts.tolist(), strict=True))


class Report(msgspec.Struct, frozen=True, eq=False):
    """What a shard tells the merge."""

    shard: int
    revision: int  # rises whenever a point or a leaf of any group changes
    model: int  # the last one applied, of which every group that it changed has been reported
    time_sample: TimeSample | None  # only with a window
    intake: Intake
    groups: dict[str, Summary]  # those that have changed since the last report
    is_whole: bool  # it has them all


class Model(msgspec.Struct, frozen=True, eq=False):
    """What one group's merge tells one shard. It lists the cells that the shard may not yet have right."""

    version: int
    uids: Ints  # ascending
    clusters: Int32s
    nearest: Int32s
    membership: Floats
    halos: Floats  # squared distance within which a new point shares the cell's label
    successors: dict[int, int]  # each live cluster -> itself; each one that was just merged away -> the survivor
    next_uid: int = 0  # the summary's; 0 in format 1, which lists every cell
    scores: Floats | None = None  # of a point at the cell's mean; None in a stored model of format 1
    newest: float = -np.inf  # of the event times in all shards
    means: Reals | None = None  # of the cells; no rows if the shard cannot have lost them, and None as stored
    steepness: Floats | None = None  # of each cell's scores beyond its halo; None before format 3
    orders: Orders | None = None  # None if the shard has them, and as stored
    group: str = UNGROUPED

    def rows_of(self, uids: Ints) -> Ints:
        return rows_of(self.uids, uids)

    def successors_of(self, clusters: Int32s) -> Int32s:
        """OUTLIER for a cluster that has died."""
        old, places = np.unique(clusters, return_inverse=True)
        return np.array([self.successors.get(cluster, OUTLIER) for cluster in old.tolist()], np.int32)[places]


class Answer(msgspec.Struct, frozen=True, eq=False):
    """What one round of the merge tells one shard."""

    version: int
    time: StreamTime
    models: list[Model]
    gone: list[str] = []  # the groups that have no point in any shard

    @classmethod
    def of(cls, model: Model) -> "Answer":
        return cls(model.version, StreamTime(), [model])


class Exemplar(msgspec.Struct, frozen=True, gc=False):
    id: str
    kept: bytes


class Cluster(msgspec.Struct, frozen=True):
    id: int
    size: int
    centroid: list[float]
    radius: float
    exemplars: list[Exemplar]
    name: str | None = None
    first_seen: float | None = None  # the earliest event time that a member has had; None only in older state
    last_seen: float | None = None
    recent: int = 0
    theme: int | None = None
    theme_name: str | None = None
    keywords: list[str] = []  # the best first
    title: str | None = None  # None unless points have captions
    theme_keywords: list[str] = []
    theme_title: str | None = None
    group: str | None = None  # None in an app without groups


class Ended(msgspec.Struct, frozen=True):
    """A cluster that may return, as it last was. One of under five points has nothing from `size` on."""

    id: int
    name: str | None
    model: int  # that ended it
    time: float  # of that event
    merged_into: int | None  # None if it died
    title: str | None = None
    size: int | None = None
    keywords: list[str] = []
    centroid: list[float] | None = None
    radius: float | None = None
    first_seen: float | None = None
    last_seen: float | None = None
    group: str | None = None


class Event(msgspec.Struct, frozen=True):
    """`merged` names the survivor, with all that merged as parents. `split` names the new part, and its parent.

    `returned` has a parent if it parts from one.
    """

    type: Literal["born", "merged", "split", "died", "returned", "spiked"]
    cluster: int
    parents: list[int]
    model: int
    time: float
    size: int
    centroid: list[float]
    initial: bool
    name: str | None = None
    exemplars: list[Exemplar] = []
    count: int | None = None  # of `spiked` alone, from here on: the cluster's new points
    expected: float | None = None  # at its usual share
    seconds: float | None = None  # in which they came
    start: float | None = None  # the event time of the first
    keywords: list[str] = []
    title: str | None = None
    group: str | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """The exemplars' kept fields, by id."""
        return {exemplar.id: msgspec.json.decode(exemplar.kept) for exemplar in self.exemplars if exemplar.kept}


class Statistics(msgspec.Struct, frozen=True):
    model: int
    points: int
    clusters: int
    outliers: int
    leaves: int
    label_changes: int  # points that this model relabels
    cq: float  # distance within clusters over distance between them; lower is better, 0 with under two clusters
    advice: list[str]  # warnings that name a setting to change
    intake: Intake = Intake()  # of all shards, since they began
    groups: int = 0  # in an app that has them


class Round(msgspec.Struct, frozen=True, eq=False):
    """What one merge changed."""

    models: dict[int, Model]  # by shard; empty when only the published counts moved
    events: list[Event]
    clusters: dict[int, Cluster | None]  # the records that changed; None when the cluster ended
    statistics: Statistics
    arrivals: dict[int, float] = {}  # about how many upserts each cluster has had since the round before


def upserts(ids: Texts, vectors: Reals, times: Floats | None = None) -> Batch:
    """A batch from one source, where log order alone decides."""
    count = len(ids)
    times = np.zeros(count) if times is None else times
    stamps, sources = np.full(count, UNSTAMPED), np.zeros(count, np.int32)
    return Batch(ids, vectors, np.zeros(count, np.bool_), times, stamps, sources, Texts.blank(count))


def deletes(ids: Texts, dimensions: int) -> Batch:
    return msgspec.structs.replace(upserts(ids, np.zeros((len(ids), dimensions))), deleted=np.ones(len(ids), np.bool_))


def take_columns(table: msgspec.Struct, rows: Ints | Bools) -> list[Any]:
    """These rows of each field's array or texts."""
    return [
        None if column is None else column.take(rows) if isinstance(column, Texts) else column[rows]
        for column in msgspec.structs.astuple(table)
    ]


def concatenate_columns(tables: Sequence[msgspec.Struct]) -> list[Any]:
    """Each field's arrays or texts, end to end. A field is None in all tables or in none."""
    return [
        None if column[0] is None else (Texts if isinstance(column[0], Texts) else np).concatenate(column)
        for column in zip(*map(msgspec.structs.astuple, tables), strict=True)
    ]
