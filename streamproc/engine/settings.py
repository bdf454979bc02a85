"""The model's options, which are the same in Python, `cluster` and `worker`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamproc.kernels.setting_checks import SettingChecks, is_positive

METRICS = ("euclidean", "cosine", "haversine")
MERGES = ("cure", "dcnda", "fuzzy", "tree", "affinity")
MAX_DIMENSIONS = 4096
MAX_SHARDS = 256

# Stored points mean something else under another value of these. All other settings may change on stored state.
FIXED = ("metric", "scale", "shards")


@dataclass(frozen=True)
class Settings(SettingChecks):
    """Raises ValueError, naming the setting, if one is out of range."""

    metric: str = "euclidean"
    scale: tuple[float, ...] | None = None
    shards: int = 1
    n_clusters: int | None = None
    min_cluster_size: int | None = None
    detail: float = 1.0  # above 1 is finer, below 1 coarser
    outlier_sensitivity: float = 1.0  # above 1 flags more points; 0 flags none for being sparse
    merge: str = "cure"
    window: float | None = None  # seconds of event time
    max_points: int | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """From a caller's values, which may be numpy numbers, and for `scale` any sequence."""
        plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in values.items()}
        if isinstance(scale := plain.get("scale"), Sequence):
            plain["scale"] = tuple(scale)
        return cls(**plain)

    def __post_init__(self) -> None:
        for name, choices in (("metric", METRICS), ("merge", MERGES)):
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        self._require_count("shards")
        self._require("shards", self.shards <= MAX_SHARDS, f"from 1 to {MAX_SHARDS}")
        for name in ("n_clusters", "min_cluster_size", "max_points"):
            self._require_count(name, optional=True)
        self._require("max_points", (self.max_points or self.shards) >= self.shards, "at least the number of shards")
        self._require_positive("detail")
        sensitivity = self.outlier_sensitivity
        self._require("outlier_sensitivity", sensitivity == 0 or is_positive(sensitivity), "a number from 0")
        self._require("window", self.window is None or is_positive(self.window), "a number of seconds above 0")
        if self.scale is not None:
            is_valid = isinstance(self.scale, tuple) and all(map(is_positive, self.scale))
            self._require("scale", is_valid, "a number above 0 for each feature")
            self._require("scale", self.metric != "haversine", "left out with haversine, whose distances are in km")

    def check_dimensions(self, dimensions: int) -> None:
        """Raise ValueError if points of this length cannot be clustered with these settings."""
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ValueError(f"points must have 1 to {MAX_DIMENSIONS} dimensions, not {dimensions}")
        if self.metric == "haversine" and dimensions != 2:
            raise ValueError(f"haversine needs 2 features (latitude, longitude), not {dimensions}")
        if self.scale is not None and len(self.scale) != dimensions:
            raise ValueError(f"scale needs one number for each of the {dimensions} features, not {len(self.scale)}")
