"""The published algorithms on plain arrays, and the kernels that the engine shares with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamproc.methods.affinity import AffinityPropagation as AffinityPropagation
    from streamproc.methods.affinity import ConvergenceWarning as ConvergenceWarning
    from streamproc.methods.cure import CURE as CURE
    from streamproc.methods.dcnda import DCNDA as DCNDA
    from streamproc.methods.fuzzy import FuzzyClustering as FuzzyClustering
    from streamproc.methods.gmm_tree import GMMTree as GMMTree
    from streamproc.methods.landmark_ap import LandmarkAP as LandmarkAP
    from streamproc.methods.partitioned_ap import PartitionedAP as PartitionedAP
    from streamproc.methods.priority import PriorityClustering as PriorityClustering

# Imported on first use, so that the engine does not pay for them.
_MODULES = {
    "AffinityPropagation": "affinity",
    "CURE": "cure",
    "ConvergenceWarning": "affinity",
    "DCNDA": "dcnda",
    "FuzzyClustering": "fuzzy",
    "GMMTree": "gmm_tree",
    "LandmarkAP": "landmark_ap",
    "PartitionedAP": "partitioned_ap",
    "PriorityClustering": "priority",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
