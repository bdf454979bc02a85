"""The published algorithms on plain arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamproc.methods.affinity.landmark import LandmarkAP as LandmarkAP
    from streamproc.methods.affinity.partitioned import PartitionedAP as PartitionedAP
    from streamproc.methods.affinity.plain import AffinityPropagation as AffinityPropagation
    from streamproc.methods.affinity.plain import ConvergenceWarning as ConvergenceWarning
    from streamproc.methods.cure.estimator import CURE as CURE
    from streamproc.methods.dcnda.estimator import DCNDA as DCNDA
    from streamproc.methods.fuzzy.estimator import FuzzyClustering as FuzzyClustering
    from streamproc.methods.gmm_tree.estimator import GMMTree as GMMTree
    from streamproc.methods.priority import PriorityClustering as PriorityClustering

# Imported on first use, so that the engine does not pay for them.
_MODULES = {
    "AffinityPropagation": "affinity.plain",
    "CURE": "cure.estimator",
    "ConvergenceWarning": "affinity.plain",
    "DCNDA": "dcnda.estimator",
    "FuzzyClustering": "fuzzy.estimator",
    "GMMTree": "gmm_tree.estimator",
    "LandmarkAP": "affinity.landmark",
    "PartitionedAP": "affinity.partitioned",
    "PriorityClustering": "priority",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
