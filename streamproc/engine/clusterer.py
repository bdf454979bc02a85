"""The engine in one process, with no broker."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamproc.encoders.embedder import Embedder, open_embedder
from streamproc.encoders.tables.learning import LEAST_ROWS, learn
from streamproc.encoders.tables.schema import Column, parse_choices
from streamproc.engine.clock import stream_times
from streamproc.engine.corrections import Correction, Request, Unknown, correction_number
from streamproc.engine.encoding import Encoded
from streamproc.engine.frames import as_cells, as_numbers, as_texts
from streamproc.engine.inputs import Groups, Ids, as_groups, as_ids, as_times, group_name
from streamproc.engine.merge.coordinator import Coordinator
from streamproc.engine.merge.merger import Merger
from streamproc.engine.merge.overview import GroupInfo, Overview
from streamproc.engine.merge.predictor import Prediction, predict_by_group
from streamproc.engine.messages import (
    DIRECT,
    NO_LABEL,
    OUTLIER,
    UNGROUPED,
    Batch,
    Cluster,
    Ended,
    Event,
    Intake,
    LabelChanges,
    deletes,
    upserts,
)
from streamproc.engine.saved import Header, Saved
from streamproc.engine.settings import FIXED, LEARNT, Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.engine.themes import Theme, themes_of
from streamproc.engine.trends.counts import Counted, CountRow, Periods, Selection
from streamproc.kernels.arrays import Floats, Ints
from streamproc.kernels.validation import column_names
from streamproc.methods.estimator import Estimator, all_or_nothing

EVERYTHING = 2**62


@dataclass(frozen=True)
class Update:
    """What a refresh changed."""

    changes: LabelChanges
    events: list[Event]
    model: int


class _Points(NamedTuple):
    """A caller's `X`, with what the model takes from it if these are its first points."""

    encoded: Encoded
    names: list[str] | None
    settings: Settings


class StreamClusterer(Estimator):
    """Clusters points that are inserted, moved and deleted by id. Not thread-safe.

    Bad input raises ValueError before anything changes. Settings may be changed later, with `set_params` or in `load`,
    and take effect at the next `refresh`: all but `metric`, `scale`, `shards`, `embedder`, `standardize` and `columns`.
    """

    _settings: Settings
    _shards: list[Shard]
    _coordinator: Coordinator | None
    _embedder: Embedder | None  # opened at the first text
    _listed: tuple[dict[int, Cluster], dict[int, Cluster]]  # the merge's clusters, and the copy that callers get
    _rows: int  # numbered so far by `partial_fit`
    _latest: float  # event time
    _origin: bytes | None  # see `Header`

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        scale: Sequence[float] | None = None,
        merge: str | None = None,
        shards: int = 1,
        window: float | None = None,
        max_points: int | None = None,
        max_leaves: int | None = None,
        min_cluster_size: int | None = None,
        detail: float = 1.0,
        outlier_sensitivity: float = 1.0,
        recent: float = Settings.recent,
        n_themes: int | None = None,
        embedder: str | PathLike[str] | None = None,
        standardize: bool = False,
        columns: Mapping[str, str] | None = None,
        max_gap: float | None = None,
        allow_regrouping: bool = False,
        max_groups: int = Settings.max_groups,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.scale = scale
        self.merge = merge
        self.shards = shards
        self.window = window
        self.max_points = max_points
        self.max_leaves = max_leaves
        self.min_cluster_size = min_cluster_size
        self.detail = detail
        self.outlier_sensitivity = outlier_sensitivity
        self.recent = recent
        self.n_themes = n_themes
        self.embedder = embedder
        self.standardize = standardize
        self.columns = columns
        self.max_gap = max_gap
        self.allow_regrouping = allow_regrouping
        self.max_groups = max_groups
        self._reset()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """With what they hold as learnt already."""
        given = {name: value for name, value in vars(settings).items() if name not in LEARNT}
        model = cls(**given, standardize=settings.schema is not None)
        model._settings = settings
        return model

    @property
    def columns_(self) -> list[Column]:
        """What `standardize` chose for each column. Printing one says it in words."""
        return list(self._settings.schema.columns) if self._settings.schema else []

    @property
    def clusters(self) -> dict[int, Cluster]:
        """By id, as of the last refresh."""
        if self._listed[0] is not (current := self._overview.clusters):  # so that a look-up for each point is cheap
            self._listed = current, dict(current)
        return self._listed[1]

    @property
    def groups(self) -> dict[str, GroupInfo]:
        """By name, as of the last refresh. A model without groups has none."""
        return dict(self._overview.groups)

    @property
    def ended(self) -> dict[int, Ended]:
        """By id, the clusters that may return: all named ones, and the latest others."""
        return dict(self._overview.ended)

    @property
    def themes(self) -> dict[int, Theme]:
        """By id, as of the last refresh. There are none below nine clusters."""
        return themes_of(msgspec.structs.asdict(record) | {"cluster": record.id} for record in self.clusters.values())

    @property
    def corrections(self) -> dict[int, Correction]:
        """Those in force, by number."""
        return dict(self._overview.corrections)

    @property
    def advice(self) -> list[str]:
        """The last refresh's warnings, each naming a setting to change."""
        return list(self._coordinator.statistics.advice) if self._coordinator else []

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

    @property
    def ids(self) -> list[str]:
        """Of all live points."""
        return Texts.concatenate([shard.ids() for shard in self._shards]).to_strings()

    def set_params(self, **params: Any) -> Self:
        """A changed `metric`, `scale`, `shards`, `embedder`, `standardize` or `columns` needs a new `fit`."""
        _checked({name: params.get(name, value) for name, value in self.get_params().items()})
        return super().set_params(**params)

    def upsert(
        self,
        ids: Ids,
        X: ArrayLike,
        timestamps: ArrayLike | None = None,
        *,
        received: ArrayLike | None = None,
        texts: Iterable[str] | None = None,
        groups: Groups | None = None,
    ) -> None:
        """Insert points, or move those whose id is known.

        `X` holds texts if there is an embedder. Beside the caller's own vectors, `texts` give keywords.
        `timestamps` are their event times. None moves the window's clock past its `received`, if that is given.
        Each of the `groups` is clustered as if it were alone. A model's points all have one, or none has.
        """
        names, points = as_ids(ids), self._points(X)
        if texts is not None:
            if self.embedder or self.standardize:
                raise ValueError("texts go beside vectors of your own, and with neither an embedder nor standardize")
            if len(captions := as_texts(texts, "texts", may_be_blank=True)) != len(names):
                raise ValueError(f"there are {len(names)} ids but {len(captions)} texts")
            points = points._replace(encoded=Encoded.captioned(points.encoded.vectors, captions))
        self._upsert(names, points, timestamps, received, groups)

    def delete(self, ids: Ids) -> None:
        """Unknown ids are counted in `intake`."""
        texts = as_ids(ids)
        self._follow_settings()
        if self._coordinator is not None:
            self._apply(deletes(texts, self.n_features_in_))

    def refresh(self) -> Update:
        """Merge now. The update holds the label changes and cluster events since the last refresh."""
        self._follow_settings()
        if self._coordinator is None:
            return Update(LabelChanges.concatenate([], 0), [], 0)
        coordinator = self._coordinator
        coordinator.app.feature_names = self._feature_names
        for newest in [shard.newest_to_report() for shard in self._shards if len(self._shards) > 1]:
            for shard, (group, time) in product(self._shards, newest.items()):
                shard.note_newest(time, group)
        for shard in self._shards:
            coordinator.take(shard.report(whole=not coordinator.has_heard_from(shard.index)))
        outcome = coordinator.merge(self._latest)
        for index, answer in outcome.answers.items():
            self._shards[index].follow(answer)
        version = coordinator.version
        changes = LabelChanges.concatenate([shard.drain(EVERYTHING) for shard in self._shards], version)
        events = []
        for group, result in outcome.rounds.items():
            for shard in self._shards:
                if arrivals := shard.settled_arrivals(group):
                    coordinator.take_arrivals(shard.index, group, arrivals)
            events += coordinator.with_spikes(group, result, self._latest).events
        return Update(changes, events, version)

    def labels(self, ids: Ids) -> Ints:
        """Each point's current cluster, or -1 for an outlier. Raises KeyError for an id that is not live."""
        found = self._look_up(ids, scored=False)
        missing = np.flatnonzero(found.cluster == NO_LABEL)
        if len(missing):
            raise KeyError(f"no live point has the id {found.ids.take(missing[:1]).to_strings()[0]!r}")
        return found.cluster.astype(np.int64)

    def details(self, ids: Ids) -> LabelChanges:
        """Like `labels`, with membership, nearest cluster, score and time. An id that is not live has NO_LABEL."""
        return self._look_up(ids, scored=True)

    def vectors(self, ids: Ids) -> Floats:
        """Points of the last refresh as they are clustered: embedded, standardized or scaled. Raises KeyError."""
        texts, width = as_ids(ids), self._coordinator.space.inner_dimensions if self._coordinator else 0
        found = np.empty((len(self.labels(texts.to_strings())), width))
        for shard, rows in _owners(self._shards, texts):
            if len(slots := shard.sampler.find(texts.take(rows))) < len(rows):
                raise KeyError("a point has come since the last refresh")
            found[rows] = shard.sampler.vectors(slots)
        return found

    def members(self, cluster: int, group: Hashable = None) -> list[str]:
        """The ids of a cluster's points; for -1 the outliers', highest score first. Raises KeyError."""
        name = self._one_group(group)
        if cluster != OUTLIER:
            self._with_live(cluster)
        found = [shard.members(int(cluster), name) for shard in self._shards]
        ids = Texts.concatenate([ids for ids, _ in found])
        if cluster == OUTLIER and found:
            ids = ids.take(np.argsort(-np.concatenate([scores for _, scores in found]), kind="stable"))
        return ids.to_strings()

    def counts(
        self,
        every: float | timedelta = 86_400,
        *,
        cluster: int | None = None,
        theme: int | None = None,
        by: Literal["cluster", "theme"] = "cluster",
        time_zone: str | None = None,
        since: object = None,
        until: object = None,
        group: Hashable = None,
    ) -> list[CountRow]:
        """How many points each cluster has in each period of `every` seconds, expired ones too. Outliers are -1."""
        periods = Periods.of(every.total_seconds() if isinstance(every, timedelta) else every, time_zone, since, until)
        selection = Selection.of(self._overview.lineage, cluster, theme, by, self._one_group(group))
        counted = Counted.total([shard.counts(periods, selection, published=False) for shard in self._shards])
        if caveat := counted.caveat(periods):
            warnings.warn(caveat, stacklevel=2)
        return counted.rows(periods, by)

    def rename(self, cluster: int, name: str | None) -> None:
        """A name lasts as the id does, and is saved with the model. Raises KeyError if the cluster is not live."""
        self._with_live(cluster).rename(cluster, name)

    def rename_theme(self, theme: int, name: str | None) -> None:
        """Like `rename`. Raises KeyError if the theme is not live."""
        if self._coordinator is None:
            raise Unknown(f"no live theme has the id {theme!r}")
        self._coordinator.rename_theme(theme, name)

    def merge_clusters(self, clusters: Iterable[int]) -> int:
        """Make one cluster of these, from the next refresh on. Returns the correction's number.

        Raises KeyError for a cluster that is not live, and ValueError past a limit.
        """
        return self._correct(Request.of(merge=clusters))

    def split_cluster(self, cluster: int) -> int:
        """Like `merge_clusters`. It cuts at the deepest valley, or else as 2-means would."""
        return self._correct(Request.of(split=cluster))

    def assign(self, ids: Ids, to: int | Literal["new"]) -> int:
        """Like `merge_clusters`, for live points. Their neighbours and later points like them follow."""
        texts = as_ids(ids)
        request = Request.of(assign=texts.to_strings(), to=to)
        return self._correct(request.of_live_points([shard.presence(texts) for shard in self._shards]))

    def undo(self, correction: int) -> None:
        """Take a correction back, from the next refresh on. Raises KeyError if none has this number."""
        correction = correction_number(correction)
        if self._coordinator is None:
            raise Unknown(f"no correction has the number {correction!r}")
        self._coordinator.undo(correction)

    def predict(self, X: ArrayLike, *, groups: Groups | None = None) -> Ints:
        """The clusters that these points would join as of the last refresh. Changes nothing."""
        return self._predict(X, groups).cluster.astype(np.int64)

    def outlier_scores(self, X: ArrayLike, *, groups: Groups | None = None) -> Floats:
        """How strange these points would be as of the last refresh: 1 at a cluster's boundary. Changes nothing."""
        return self._predict(X, groups).score

    @all_or_nothing
    def fit(
        self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None, groups: Groups | None = None
    ) -> Self:
        """Start afresh with these points, whose ids are their row numbers."""
        self._reset()
        if not len(self.partial_fit(X, timestamps=timestamps, groups=groups).labels_):
            raise ValueError("X has 0 rows, and must have at least 1")
        return self

    def partial_fit(
        self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None, groups: Groups | None = None
    ) -> Self:
        """Add points, numbered on from the last call, and refresh. `labels_` covers these rows."""
        points = self._points(X)
        ids = range(self._rows, self._rows + len(points.encoded.vectors))
        self._upsert(as_ids(ids), points, timestamps, None, groups)
        self._rows += len(ids)
        self.refresh()
        self.labels_ = np.maximum(self._look_up(ids, scored=False).cluster, OUTLIER).astype(np.int64)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole model. The file is replaced in one step, so a crash leaves the old one."""
        if not Path(path).parent.is_dir():
            raise FileNotFoundError(f"cannot save {os.fspath(path)}: its folder does not exist")
        self._follow_settings()
        dimensions = self._coordinator.space.dimensions if self._coordinator else None
        header = Header(self._settings, dimensions, self._rows, self._latest, self._feature_names, self._origin)
        Saved(header, self._shards, self._coordinator).write(path)

    @classmethod
    def load(cls, path: str | PathLike[str], **changed: Any) -> Self:
        """Open a saved model, optionally with other settings. Raises ValueError if the file is damaged or foreign."""
        return cls.from_saved(Saved.read(path), **changed)

    @classmethod
    def from_saved(cls, saved: Saved, **changed: Any) -> Self:
        header, model = saved.header, cls.from_settings(saved.header.settings)
        model._shards, model._coordinator = list(saved.shards), saved.coordinator
        model._rows, model._latest, model._origin = header.rows, header.latest, header.origin
        if model._coordinator is not None:
            model._set_features(model._coordinator.space.dimensions, header.feature_names)
            model._share_clock(header.settings)
        model.set_params(**changed)._follow_settings()
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return self._coordinator is not None

    @property
    def _overview(self) -> Overview:
        return self._coordinator.overview if self._coordinator else Overview({})

    def _look_up(self, ids: Ids, scored: bool) -> LabelChanges:
        texts = as_ids(ids)
        if len(self._shards) == 1:
            return self._shards[0].lookup(texts, published=False, scored=scored)
        found = LabelChanges.unknown(texts, self._coordinator.version if self._coordinator else 0)
        groups, places = [Texts.blank(1)], np.zeros(len(texts), np.int64)
        for shard, rows in _owners(self._shards, texts):
            part = shard.lookup(texts.take(rows), published=False, scored=scored)
            for column in ("cluster", "nearest", "membership", "score", "time"):
                getattr(found, column)[rows] = getattr(part, column)
            if part.groups is not None:
                places[rows] = sum(map(len, groups)) + np.arange(len(rows))
                groups.append(part.groups)
        return msgspec.structs.replace(found, groups=Texts.concatenate(groups).take(places) if groups[1:] else None)

    def _predict(self, X: ArrayLike, groups: Groups | None) -> Prediction:
        self._require_fitted()
        vectors = self._points(X).encoded.vectors.astype(np.float64, copy=False)
        names = self._groups_of(groups, len(vectors))
        assert self._coordinator is not None
        _refuse(self._coordinator.space.faults(vectors))
        return predict_by_group(self._overview.predictor_of, self._coordinator.space, vectors, names)

    @property
    def _is_grouped(self) -> bool:
        return not any(UNGROUPED in shard.groups for shard in self._shards)

    def _groups_of(self, groups: Groups | None, count: int) -> Texts | None:
        if self._shards and self._is_grouped != (groups is not None):
            has, remedy = ("have", "give groups=") if groups is None else ("have no", "leave out groups=")
            raise ValueError(f"this model's points {has} groups: {remedy}")
        return None if groups is None else as_groups(groups, count)

    def _one_group(self, group: Hashable) -> str | None:
        if group is not None and not self._is_grouped:
            raise ValueError("this model's points have no groups: leave out group=")
        return None if group is None else group_name(group)

    def _check_groups(self, batch: Batch, settings: Settings, shards: Sequence[Shard]) -> None:
        """Raise ValueError if a shard would refuse a row."""
        if batch.groups is None:
            return
        names = dict.fromkeys(batch.groups.to_strings())
        if self._coordinator is None or names.keys() - self._coordinator.mergers.keys():
            known = set().union(*(shard.groups for shard in shards))
            if beyond := [name for name in names if name not in known][max(0, settings.max_groups - len(known)) :]:
                raise ValueError(
                    f"the group {beyond[0]!r} is past the limit of {settings.max_groups:,}: raise max_groups"
                )
        for shard, rows in () if settings.allow_regrouping else _owners(shards, batch.ids):
            if refused := shard.refusals(batch if len(rows) == len(batch) else batch.take(rows)):
                [point] = batch.ids.take(rows[[min(refused)]]).to_strings()
                raise ValueError(
                    f"the id {point!r} is that of a point in another group. If each group has its own ids, give ids "
                    "such as zip(groups, ids); if points may change groups, set allow_regrouping=True"
                )

    def _correct(self, request: Request) -> int:
        if self._coordinator is None:
            raise Unknown(f"no live cluster has the id {request.clusters[0]}")
        record, _ = self._coordinator.correct(request, self._latest)
        self._give_orders(self._coordinator.mergers[record.group or UNGROUPED])
        return record.id

    def _give_orders(self, merger: Merger) -> None:
        """At once, which saves a correction the round that it takes a model to bring them."""
        for shard in self._shards:
            shard.obey(merger.orders_for(shard.index), merger.group)

    def _with_live(self, cluster: int) -> Coordinator:
        if self._coordinator is None:
            raise Unknown(f"no live cluster has the id {cluster!r}")
        self._coordinator.live_group(cluster)
        return self._coordinator

    def _points(self, X: ArrayLike) -> _Points:
        settings = self._wanted_settings()
        if settings.embedder is not None:
            texts = as_texts(X)
            if self._embedder is None or self._coordinator is None:
                self._embedder = open_embedder(settings.embedder, settings.fingerprint)
            settings = replace(settings, fingerprint=self._embedder.fingerprint)
            return _Points(Encoded.of_texts(self._embedder, texts), None, settings)
        if self.standardize:
            return self._table(X, settings)
        vectors = as_numbers(X) if self._coordinator is None else self._more_real_points(X)
        return _Points(Encoded(vectors), column_names(X), settings)

    def _table(self, X: ArrayLike, settings: Settings) -> _Points:
        names, cells = as_cells(X, self._feature_names if self._coordinator else None)
        if not len(cells.numbers):
            return _Points(Encoded(np.empty((0, getattr(self, "n_features_in_", 0)))), names, settings)
        if settings.schema is None and len(cells.numbers) < LEAST_ROWS:
            raise ValueError(f"standardize learns from the first batch, which needs at least {LEAST_ROWS} rows")
        schema = settings.schema or learn(cells, names, parse_choices(self.columns or {}))
        settings = replace(settings, schema=schema)
        settings.check_dimensions(cells.numbers.shape[1])
        vectors, captions, faults = schema.read(cells)
        _refuse(faults)
        return _Points(Encoded.captioned(vectors, captions), names, settings)

    def _upsert(
        self,
        ids: Texts,
        points: _Points,
        timestamps: ArrayLike | None,
        received: ArrayLike | None,
        groups: Groups | None,
    ) -> None:
        vectors, names, settings = points.encoded.vectors, points.names, points.settings
        if len(ids) != len(vectors):
            raise ValueError(f"there are {len(ids)} ids but {len(vectors)} points")
        named = self._groups_of(groups, len(ids))
        if not len(ids):
            return
        if not (lengths := ids.lengths()).all():
            raise ValueError(f"id {lengths.argmin()} is empty")
        space = self._coordinator.space if self._coordinator else Space(settings, vectors.shape[1])
        _refuse(space.faults(vectors))
        if timestamps is None and settings.window is not None:
            raise ValueError("a model with a window needs timestamps; max_points works without them")
        # Points without a time are as new as the newest so far.
        batch = upserts(
            ids, vectors, as_times("timestamps", self._latest if timestamps is None else timestamps, len(ids))
        )
        if received is not None:
            batch.stamps[:] = np.ceil(1000 * as_times("received", received, len(ids)))
        batch = msgspec.structs.replace(batch, groups=named)

        self._follow_settings()
        shards = self._shards or [Shard(settings, space.dimensions, index) for index in range(settings.shards)]
        self._check_groups(batch, settings, shards)
        if self._coordinator is None:
            self._settings, self._shards = settings, shards
            self._coordinator = Coordinator(settings, space.dimensions)
            self._set_features(space.dimensions, names)
        self._latest = max(self._latest, float(batch.times.max()))
        self._apply(points.encoded.into(batch))

    def _reset(self) -> None:
        self._settings = _checked(self.get_params())
        self._shards, self._coordinator, self._embedder = [], None, None
        self._rows, self._latest, self._origin, self._listed = 0, 0.0, None, ({}, {})

    def _wanted_settings(self) -> Settings:
        old, settings = self._settings, _checked(self.get_params())
        if self._coordinator is None:
            return replace(settings, schema=old.schema if self.standardize else None)
        changed = [name for name in FIXED if name not in LEARNT and getattr(settings, name) != getattr(old, name)]
        if changed == ["embedder"] and settings.embedder and old.embedder:  # its files may have moved
            self._embedder, changed = open_embedder(settings.embedder, old.fingerprint), []
        if bool(self.standardize) != bool(old.schema):
            changed.append("standardize")
        if old.schema and not old.schema.follows(parse_choices(self.columns or {})):
            changed.append("columns")
        if changed:
            raise ValueError(f"{changed[-1]} cannot change once the model holds points: call fit, or make a new model")
        return replace(settings, fingerprint=old.fingerprint, schema=old.schema)

    def _follow_settings(self) -> None:
        settings = self._wanted_settings()
        if settings != self._settings and self._coordinator is not None:
            self._coordinator.settings = settings
            for shard in self._shards:
                shard.set_limits(settings)
            self._share_clock(settings)
        self._settings = settings

    def _apply(self, batch: Batch) -> None:
        batch.sources[:] = DIRECT
        for shard, rows in _owners(self._shards, batch.ids):
            shard.apply(batch if len(rows) == len(batch) else batch.take(rows))
        self._share_clock(self._settings)

    def _share_clock(self, settings: Settings) -> None:
        if settings.window is not None and len(self._shards) > 1:
            times = stream_times([shard.time_sample for shard in self._shards], settings.window)
            for shard, time in zip(self._shards, times, strict=True):
                shard.advance_clock(time)


def _owners(shards: Sequence[Shard], ids: Texts) -> Iterator[tuple[Shard, Ints]]:
    owners = ids.partitions(len(shards)) if len(shards) > 1 else np.zeros(len(ids), np.int64)
    return ((shard, np.flatnonzero(owners == shard.index)) for shard in shards)


def _checked(params: Mapping[str, Any]) -> Settings:
    settings = Settings.of({name: value for name, value in params.items() if name not in ("standardize", "columns")})
    if params["standardize"]:
        settings.check_standardizing()
    if params["columns"] is not None:
        if not (params["standardize"] and isinstance(params["columns"], Mapping)):
            raise ValueError('columns must be a dict such as {"plan": "category:2"}, and needs standardize=True')
        parse_choices(params["columns"])
    return settings


def _refuse(faults: Mapping[int, str]) -> None:
    if faults:
        raise ValueError(f"row {min(faults)} of X: {faults[min(faults)]}")
