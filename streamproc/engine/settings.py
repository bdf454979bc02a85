"""The model's options, which are the same in Python, `cluster` and `worker`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from streamproc.encoders.tables.schema import Schema
from streamproc.kernels.setting_checks import SettingChecks, is_positive

METRICS = ("euclidean", "cosine", "haversine")
MERGES = ("valley", "cure", "dcnda", "fuzzy", "tree", "affinity")
MAX_DIMENSIONS = 4096
MAX_SHARDS = 256
MAX_THEMES = 1000
LEAF_COPIES = 8  # of a leaf's mean, in the tree, in summaries and in the merge
LEAF_OVERHEAD = 4096  # bytes, most of them for its links during a merge
RESTING_CELL_BYTES = 512  # in place of those links, which only one group has at a time
FIXED_COPY_BYTES = 24 << 20  # so much of the cells' copies, in all shards, is among a process's fixed needs
LEAF_MEMORY = 4 << 30  # bytes for all leaves, unless `max_leaves` is set
LEAF_COORDINATES = 1 << 24  # of all leaves, unless it is set: in many dimensions each point is measured against them
FEWEST_SHARD_LEAVES = 32

# Stored points mean something else under another value of these. All other settings may change on stored state.
FIXED = ("metric", "scale", "shards", "embedder", "fingerprint", "schema")
LEARNT = ("fingerprint", "schema")  # worked out, and never given

# These embedders put texts that belong together close to each other, however few they are. So unless another merge or
# a number of clusters is asked for, the clusters are chains.
CHAINED: dict[str, dict[str, Any]] = {
    "log": {"merge": "fuzzy", "min_cluster_size": 1, "max_gap": 0.04},
    "chars": {"merge": "fuzzy", "min_cluster_size": 2, "max_gap": 0.25},
}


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
    merge: str = "valley"
    window: float | None = None  # seconds of event time
    max_points: int | None = None
    max_leaves: int | None = None  # in all shards, with the buffered points
    recent: float = 3600.0  # seconds before the stream's newest event time
    n_themes: int | None = None
    embedder: str | None = None
    fingerprint: str | None = None  # of the embedder's files
    schema: Schema | None = None  # what `standardize` learnt
    max_gap: float | None = None  # the longest step within a cluster, in the units of its radius
    allow_regrouping: bool = False
    max_groups: int = 20_000

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        """From a caller's values, which may be numpy numbers, and for `scale` any sequence.

        An embedder sets the metric, and may fill in what is None.
        """
        plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in values.items()}
        if isinstance(scale := plain.get("scale"), Sequence):
            plain["scale"] = tuple(scale)
        if isinstance(plain.get("embedder"), PathLike):
            plain["embedder"] = os.fspath(plain["embedder"])
        if plain.get("embedder") is not None and plain.get("metric", cls.metric) == cls.metric:
            plain["metric"] = "cosine"
        chained = CHAINED.get(str(plain.get("embedder")), {})
        if plain.get("merge") in (None, chained.get("merge")) and plain.get("n_clusters") is None:
            plain |= {name: value for name, value in chained.items() if plain.get(name) is None}
        if plain.get("merge") is None:
            plain["merge"] = cls.merge
        return cls(**plain)

    def __post_init__(self) -> None:
        for name, choices in (("metric", METRICS), ("merge", MERGES)):
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        self._require_count("shards")
        self._require_count("max_groups")
        self._require("allow_regrouping", isinstance(self.allow_regrouping, bool), "True or False")
        self._require("shards", self.shards <= MAX_SHARDS, f"from 1 to {MAX_SHARDS}")
        for name in ("n_clusters", "min_cluster_size", "max_points", "max_leaves"):
            self._require_count(name, optional=True)
        self._require("max_points", (self.max_points or self.shards) >= self.shards, "at least the number of shards")
        self._require_count("n_themes", least=0, optional=True)
        self._require("n_themes", (self.n_themes or 0) <= MAX_THEMES, f"from 0 to {MAX_THEMES:,}")
        self._require_positive("detail")
        sensitivity = self.outlier_sensitivity
        self._require("outlier_sensitivity", sensitivity == 0 or is_positive(sensitivity), "a number from 0")
        self._require("window", self.window is None or is_positive(self.window), "a number of seconds above 0")
        self._require("recent", is_positive(self.recent), "a number of seconds above 0")
        self._require("max_gap", self.max_gap is None or is_positive(self.max_gap), "a distance above 0")
        if self.scale is not None:
            is_valid = isinstance(self.scale, tuple) and all(map(is_positive, self.scale))
            self._require("scale", is_valid, "a number above 0 for each feature")
            self._require("scale", self.metric != "haversine", "left out with haversine, whose distances are in km")
        if self.embedder is not None:
            is_named = isinstance(self.embedder, str) and bool(self.embedder)
            self._require("embedder", is_named, "minilm, chars, log, a Hugging Face name or a folder")
            self._require("metric", self.metric == "cosine", "left out with an embedder, whose metric is cosine")
            self._require("scale", self.scale is None, "left out with an embedder")

    def check_standardizing(self) -> None:
        """Raise ValueError, naming the setting, if one does not go with `standardize`."""
        self._require("embedder", self.embedder is None, "left out when standardizing")
        self._require("scale", self.scale is None, "left out when standardizing")
        self._require("metric", self.metric == "euclidean", "euclidean when standardizing")

    @property
    def is_chained(self) -> bool:
        """Whether the clusters are just the chains of steps within `max_gap`."""
        return self.merge == "fuzzy" and self.max_gap is not None

    def shard_leaves(self, dimensions: int) -> int:
        """How many leaves and buffered points one shard may have."""
        return max(FEWEST_SHARD_LEAVES, (self.max_leaves or leaves_within(LEAF_MEMORY, dimensions)) // self.shards)

    def check_dimensions(self, dimensions: int) -> None:
        """Raise ValueError if points of this length cannot be clustered with these settings."""
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ValueError(f"points must have 1 to {MAX_DIMENSIONS} dimensions, not {dimensions}")
        if self.metric == "haversine" and dimensions != 2:
            raise ValueError(f"haversine needs 2 features (latitude, longitude), not {dimensions}")
        if self.schema is not None and len(self.schema.columns) != dimensions:
            raise ValueError(f"{len(self.schema.columns)} columns were standardized, not {dimensions}")
        if self.scale is not None and len(self.scale) != dimensions:
            raise ValueError(f"scale needs one number for each of the {dimensions} features, not {len(self.scale)}")


def leaf_bytes(dimensions: int) -> int:
    return LEAF_OVERHEAD + LEAF_COPIES * 8 * dimensions


def cell_copy_bytes(cells: int, largest: int, dimensions: int) -> int:
    """What the copies of so many cells take, in summaries and in the merge, if one group has at most `largest`."""
    return largest * leaf_bytes(dimensions) + (cells - largest) * (RESTING_CELL_BYTES + 40 * dimensions)


def leaves_within(memory: int, dimensions: int) -> int:
    return max(1, min(memory // leaf_bytes(dimensions), LEAF_COORDINATES // dimensions))
