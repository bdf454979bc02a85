"""All that the HTTP server knows of its worker."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from streamproc.engine.messages import LabelChanges
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s

if TYPE_CHECKING:
    from streamproc.engine.merge.predictor import Predictor


@dataclass(frozen=True)
class WebOptions:
    port: int = 6066  # 0 picks a free one
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)


class Health(NamedTuple):
    alive: bool  # the main loop moved lately, or the worker is still starting
    waiting_for: str | None  # such as "kernels to compile"; None when the worker is ready
    broker_up: bool
    recovering: bool
    paused: bool  # input is paused at the memory limit
    memory_bytes: int  # what is held against the budget
    memory_budget_bytes: int


class ShardSample(NamedTuple):
    ids: Texts
    vectors: Floats  # in the user's units
    clusters: Int32s


class Worker(Protocol):
    """Called from the server's threads, never from the worker's loop."""

    def health(self) -> Health:
        """Must not block or wait for the main loop, because it reports that loop's stalls."""

    def sample(self, count: int) -> dict[int, ShardSample]:
        """`Shard.sample(count)` of each shard owned now. May block for a few seconds, then raise TimeoutError."""

    def labels(self, shard: int, ids: Texts) -> LabelChanges | None:
        """The committed labels of these ids, if this worker owns the shard. May block as `sample` does."""

    def predictor(self) -> "Predictor | None":
        """The last committed model's predictor, if this worker owns the merge. Must not block."""
