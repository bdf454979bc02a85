"""The engine in one process, with no broker."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamproc.engine import codec
from streamproc.engine.clock import stream_times
from streamproc.engine.inputs import checked_ids, checked_times, checked_vectors
from streamproc.engine.merger import Merger
from streamproc.engine.messages import NO_LABEL, OUTLIER, Batch, Cluster, Event, Intake, LabelChanges, deletes, upserts
from streamproc.engine.predictor import Predictor
from streamproc.engine.settings import FIXED, Settings
from streamproc.engine.shard import Shard
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.methods.arrays import Ints
from streamproc.methods.estimator import Estimator

EVERYTHING = 2**62


@dataclass(frozen=True)
class Update:
    """What a refresh changed."""

    changes: LabelChanges
    events: list[Event]
    model: int


class Saved(msgspec.Struct):
    settings: Settings
    dimensions: int | None
    rows: int
    latest: float
    shards: list[bytes]
    merger: bytes | None
    predictor: Predictor | None


class StreamClusterer(Estimator):
    """Clusters points that are inserted, moved and deleted by id. Not thread-safe.

    Bad input raises ValueError before anything changes. All settings but `metric`, `scale` and `shards` may be
    changed later, with `set_params` or in `load`; they take effect at the next `refresh`.
    """

    _settings: Settings
    _shards: list[Shard]
    _merger: Merger | None
    _rows: int  # numbered so far by `partial_fit`
    _latest: float  # event time

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        scale: Sequence[float] | None = None,
        merge: str = "cure",
        shards: int = 1,
        window: float | None = None,
        max_points: int | None = None,
        min_cluster_size: int | None = None,
        detail: float = 1.0,
        outlier_sensitivity: float = 1.0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.scale = scale
        self.merge = merge
        self.shards = shards
        self.window = window
        self.max_points = max_points
        self.min_cluster_size = min_cluster_size
        self.detail = detail
        self.outlier_sensitivity = outlier_sensitivity
        self._reset()

    @property
    def clusters(self) -> dict[int, Cluster]:
        """By id, as of the last refresh."""
        return dict(self._merger.clusters) if self._merger else {}

    @property
    def advice(self) -> list[str]:
        """The last refresh's warnings, each naming a setting to change."""
        return list(self._merger.statistics.advice) if self._merger else []

    @property
    def intake(self) -> Intake:
        """How many upserts and deletes have come, and how many had no effect, by cause."""
        return sum((shard.intake for shard in self._shards), Intake())

    @property
    def clock(self) -> float | None:
        """The event time, in seconds, that the window is measured from."""
        now = max((shard.clock for shard in self._shards), default=-np.inf)
        return now if now > -np.inf else None

    @property
    def n_points(self) -> int:
        return sum(shard.points for shard in self._shards)

    def set_params(self, **params: Any) -> Self:
        """A changed `metric`, `scale` or `shards` needs a new `fit`."""
        Settings.of({name: params.get(name, value) for name, value in self.get_params().items()})
        return super().set_params(**params)

    def upsert(self, ids: Iterable[str], X: ArrayLike, timestamps: ArrayLike | None = None) -> None:
        """Insert points, or move those whose id is known. `timestamps` are event times in seconds."""
        self._follow_settings()
        texts = checked_ids(ids)
        vectors, space = checked_vectors(X, self._settings, self._space)
        if len(texts) != len(vectors):
            raise ValueError(f"there are {len(texts)} ids but {len(vectors)} points")
        if space is None or not len(texts):
            return
        times = checked_times(timestamps, len(texts), self._settings, self._latest)
        if self._merger is None:
            self._shards = [Shard(self._settings, space.dimensions, index) for index in range(self._settings.shards)]
            self._merger = Merger(self._settings, space.dimensions)
        self._latest = max(self._latest, float(times.max()))
        self._apply(upserts(texts, vectors, times))

    def delete(self, ids: Iterable[str]) -> None:
        """Unknown ids are ignored."""
        self._follow_settings()
        texts = checked_ids(ids)
        if self._space is not None:
            self._apply(deletes(texts, self._space.dimensions))

    def refresh(self) -> Update:
        """Merge now. The update holds the label changes and cluster events since the last refresh."""
        self._follow_settings()
        if self._merger is None:
            return Update(LabelChanges.concatenate([], 0), [], 0)
        result = self._merger.merge([shard.summary() for shard in self._shards], self._latest)
        for index, model in result.models.items():
            self._shards[index].adopt(model)
        version = self._merger.version
        changes = LabelChanges.concatenate([shard.drain(EVERYTHING) for shard in self._shards], version)
        return Update(changes, result.events, version)

    def labels(self, ids: Iterable[str]) -> Ints:
        """Each point's current cluster, or -1 for an outlier. Raises KeyError for an id that is not live."""
        found = self.details(ids)
        missing = np.flatnonzero(found.cluster == NO_LABEL)
        if len(missing):
            raise KeyError(f"no live point has the id {found.ids.take(missing[:1]).to_strings()[0]!r}")
        return found.cluster.astype(np.int64)

    def details(self, ids: Iterable[str]) -> LabelChanges:
        """Like `labels`, with membership and nearest cluster. An id that is not live has NO_LABEL."""
        texts = checked_ids(ids)
        version = self._merger.version if self._merger else 0
        found = LabelChanges.unknown(texts, version)
        for shard, rows in self._owners(texts):
            part = shard.lookup(texts if len(self._shards) == 1 else texts.take(rows), published=False)
            found.cluster[rows], found.nearest[rows], found.membership[rows] = (
                part.cluster,
                part.nearest,
                part.membership,
            )
        return found

    def predict(self, X: ArrayLike) -> Ints:
        """The clusters that these points would join as of the last refresh. Changes nothing."""
        vectors, space = checked_vectors(X, self._settings, self._space)
        if space is None or self._merger is None or self._merger.predictor is None:
            return np.full(len(vectors), OUTLIER)
        return self._merger.predictor.predict(space, vectors).cluster.astype(np.int64)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Start afresh with these points, whose ids are their row numbers."""
        checked_vectors(X, Settings.of(self.get_params()), None)
        self._reset()
        return self.partial_fit(X)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add points, numbered on from the last call, and refresh. `labels_` covers these rows."""
        vectors, _ = checked_vectors(X, self._settings if self._merger else Settings.of(self.get_params()), self._space)
        ids = list(map(str, range(self._rows, self._rows + len(vectors))))
        self.upsert(ids, vectors)
        self._rows += len(ids)
        self.refresh()
        self.labels_ = np.maximum(self.details(ids).cluster, OUTLIER).astype(np.int64)
        self.n_features_in_ = vectors.shape[1]
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole model. The file is replaced in one step, so a crash leaves the old one."""
        self._follow_settings()
        dimensions, merger = (self._merger.space.dimensions, self._merger.state()) if self._merger else (None, None)
        predictor = self._merger.predictor if self._merger else None
        shards = [shard.snapshot() for shard in self._shards]
        data = codec.encode(Saved(self._settings, dimensions, self._rows, self._latest, shards, merger, predictor))
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"cannot save {os.fspath(path)}: its folder does not exist")
        with TemporaryDirectory(dir=Path(path).parent) as folder, (Path(folder) / "model").open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)

    @classmethod
    def load(cls, path: str | PathLike[str], **changed: Any) -> Self:
        """Open a saved model, optionally with other settings. Raises ValueError if the file is damaged or foreign."""
        saved = codec.decode(Path(path).read_bytes(), Saved)
        model = cls(**asdict(saved.settings))
        model._rows, model._latest = saved.rows, saved.latest
        if saved.dimensions is not None and saved.merger is not None:
            settings, dimensions = saved.settings, saved.dimensions
            model._shards = [Shard.restore(settings, dimensions, at, [data]) for at, data in enumerate(saved.shards)]
            model._merger = Merger.restore(settings, dimensions, saved.merger)
            model._merger.predictor = saved.predictor
            model._share_clock(settings)
        model.set_params(**changed)._follow_settings()
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return self._merger is not None

    @property
    def _space(self) -> Space | None:
        return self._merger.space if self._merger else None

    def _reset(self) -> None:
        self._settings = Settings.of(self.get_params())
        self._shards, self._merger = [], None
        self._rows, self._latest = 0, 0.0

    def _follow_settings(self) -> None:
        settings = Settings.of({name: getattr(self, name) for name in vars(self._settings)})
        if settings != self._settings and self._merger is not None:
            for name in FIXED:
                if getattr(settings, name) != getattr(self._settings, name):
                    raise ValueError(f"{name} cannot change once the model holds points: call fit, or make a new model")
            self._merger.settings = settings
            for shard in self._shards:
                shard.set_limits(settings)
            self._share_clock(settings)
        self._settings = settings

    def _owners(self, ids: Texts) -> Iterator[tuple[Shard, Ints]]:
        owners = ids.partitions(len(self._shards)) if len(self._shards) > 1 else np.zeros(len(ids), np.int64)
        return ((shard, np.flatnonzero(owners == shard.index)) for shard in self._shards)

    def _apply(self, batch: Batch) -> None:
        for shard, rows in self._owners(batch.ids):
            shard.apply(batch if len(rows) == len(batch) else batch.take(rows))
        self._share_clock(self._settings)

    def _share_clock(self, settings: Settings) -> None:
        if settings.window is not None and len(self._shards) > 1:
            times = stream_times([shard.witnesses for shard in self._shards], settings.window)
            for shard, time in zip(self._shards, times, strict=True):
                shard.advance_clock(time)
