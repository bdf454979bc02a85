"""All that the HTTP server knows of its worker."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from streamproc.engine.corrections import Correction, Request, Unknown
from streamproc.engine.names import Nameable

if TYPE_CHECKING:
    from streamproc.engine.merge.overview import Overview
    from streamproc.engine.merge.predictor import Predictor
    from streamproc.engine.shard.shard import Shard

RENAME_SECONDS = 10.0  # a name or a correction waits for the round that is under way

Result = TypeVar("Result")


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


class Worker(Protocol):
    """Called from the server's threads, never from the worker's loop."""

    def health(self) -> Health:
        """Must not block or wait for the main loop, because it reports that loop's stalls."""

    def read_shards(self, read: Callable[["Shard"], Result], wanted: Container[int] | None = None) -> dict[int, Result]:
        """Call `read` on each wanted shard that is owned now, between its commits.

        May block for a few seconds, then raise TimeoutError.
        """

    def rename(self, number: int, name: str | None, kind: Nameable) -> bool | None:
        """Whether the cluster or theme is live, once the name is committed; None unless this worker runs the merge.

        May block for `RENAME_SECONDS`, then raise TimeoutError.
        """

    def correct(self, wanted: Request | int, token: str) -> Correction | Unknown | ValueError | None:
        """Make a correction, or undo the one with this number, and give it or the refusal. Otherwise like `rename`."""

    def overview(self) -> "Overview | None":
        """The groups, lineage, corrections and predictors as last committed, if this worker owns the merge.

        Must not block.
        """

    def predictor(self, group: str) -> "Predictor | None":
        """Likewise a group's predictor. May block for a few seconds, until a new owner has merged the group."""
