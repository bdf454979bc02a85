"""What the live view asks of every shard. Each answer names its shard."""

from collections.abc import Awaitable, Callable

import msgspec

from streamproc.kernels.arrays import Floats, Int32s
from streamproc.pictures.islands import Islands
from streamproc.pictures.region import Region
from streamproc.pipeline.web.protocol import Health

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


class Growth(msgspec.Struct, frozen=True, tag=True):
    cluster: int


class MemberTimes(msgspec.Struct, frozen=True, tag=True):
    shard: int
    members: int
    quantiles: Floats  # of their event times, evenly spaced from the first to the last


ViewQuestion = Ping | Sample | Locate | Growth
ViewAnswer = Pong | Sampled | Located | MemberTimes

AskShards = Callable[[ViewQuestion], Awaitable[list[ViewAnswer]]]  # gives an answer from each shard that was in time
