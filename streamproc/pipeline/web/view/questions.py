"""What the live view asks of every shard. Each answer names its shard."""

from collections.abc import Awaitable, Callable

import msgspec

from streamproc.engine.messages import Place
from streamproc.kernels.arrays import Floats, Int32s
from streamproc.pictures.islands import Islands
from streamproc.pictures.region import Region
from streamproc.pipeline.web.protocol import Health
from streamproc.pipeline.web.view.words import Excerpt

MERGE = -1  # in place of a shard's number


class Ping(msgspec.Struct, frozen=True, tag=True):
    merge: bool  # whether to ask the merge too, which answers once it has a model


class Pong(msgspec.Struct, frozen=True, tag=True):
    shard: int
    applied: int  # updates since its worker started
    health: Health  # of its worker


class Plane(msgspec.Struct, frozen=True, tag=True):
    """Two features, in the user's units."""

    across: int
    up: int


class Sample(msgspec.Struct, frozen=True, tag=True):
    """Asks for `count` points within the region. The point and some of the cluster come too, wherever they lie."""

    layout: Plane | Islands
    count: int
    effort: int  # how many points a shard may search
    region: Region
    cluster: int | None = None
    point: str | None = None
    group: str | None = None


class Sampled(msgspec.Struct, frozen=True, tag=True):
    shard: int
    ids: list[str]
    clusters: Int32s
    places: Floats


class Locate(msgspec.Struct, frozen=True, tag=True):
    point: str


class Located(msgspec.Struct, frozen=True, tag=True):
    shard: int
    vectors: Floats  # a row, in the user's units, if this shard has the point


class LookBack(msgspec.Struct, frozen=True, tag=True):
    """Asks for the last `count` of a cluster's members up to a place, when the newest come first."""

    shards: list[int]
    cluster: int
    place: Place
    count: int
    group: str | None = None


class LookedBack(msgspec.Struct, frozen=True, tag=True):
    shard: int
    members: int
    before: int  # of them, up to the place
    places: list[Place]


class Search(msgspec.Struct, frozen=True, tag=True):
    shards: list[int]
    words: list[str]
    cluster: int | None  # None for all points
    points: int  # that a shard may search, as is the next
    bytes: int
    group: str | None = None


class Hit(msgspec.Struct, frozen=True):
    cluster: int
    id: str
    time: float
    excerpt: Excerpt


class Searched(msgspec.Struct, frozen=True, tag=True):
    shard: int
    points: int
    searched: int
    members: dict[int, int]  # that match, by label
    hits: list[Hit]


ViewQuestion = Ping | Sample | Locate | LookBack | Search
ViewAnswer = Pong | Sampled | Located | LookedBack | Searched

AskShards = Callable[[ViewQuestion], Awaitable[list[ViewAnswer]]]  # gives an answer from each shard that was in time
