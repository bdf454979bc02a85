"""Cluster an endless stream of points, with no k and no radius."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamproc.engine.clusterer import StreamClusterer

__all__ = ["StreamClusterer"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that commands and producers which never cluster do not wait for numba.
    if name != "StreamClusterer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamproc.engine.clusterer import StreamClusterer

    return StreamClusterer
