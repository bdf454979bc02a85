"""The metrics. Each maps users' points to a space where plain Euclidean distance gives the same neighbours."""

from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streamproc.encoders.tables.transform import TableTransform
from streamproc.engine.codec import narrowed
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats, Reals
from streamproc.kernels.validation import MAX_MAGNITUDE, are_in_range

EARTH_RADIUS_KM = 6371.0088
HALVES_ABOVE = 64  # dimensions; in fewer, a direction's few coordinates would show float16's steps
_BEYOND_HALF = 0x1FFF  # the bits of a float32's fraction that a float16 lacks

Precision = TypeVar("Precision", np.float32, np.float64)


class Space:
    """Raises ValueError if the settings do not suit `dimensions`."""

    def __init__(self, settings: Settings, dimensions: int) -> None:
        settings.check_dimensions(dimensions)
        self.metric = settings.metric
        self.dimensions = dimensions
        self.inner_dimensions = 3 if self.metric == "haversine" else dimensions
        self.scale = None if settings.scale is None else np.array(settings.scale, np.float64)
        self.table = None if settings.schema is None else TableTransform(settings.schema)
        if self.table:
            self.inner_dimensions = self.table.dimensions
        is_rounded = self.metric == "cosine" and not self.table and dimensions > HALVES_ABOVE
        self.precision: type[np.floating] = np.float16 if is_rounded else np.float32  # the least that holds a row

    def faults(self, vectors: Reals) -> dict[int, str]:
        """The rows of an (n, dimensions) array that cannot be clustered, each with the reason."""
        with np.errstate(over="ignore"):
            scaled = vectors if self.scale is None else vectors / self.scale
            if self.table:  # which has estimates for gaps
                vectors = np.where(np.isnan(vectors), 0, vectors)
                scaled = self.table.numbers(vectors)
        checks = []
        if not are_in_range(scaled):
            checks.append((~np.isfinite(vectors).all(axis=1), "a coordinate is not a finite number"))
            checks.append(
                (
                    (np.abs(scaled, dtype=np.float64) > MAX_MAGNITUDE).any(axis=1),
                    f"a coordinate is beyond ±{MAX_MAGNITUDE}",
                )
            )
        if self.metric == "cosine":
            checks.append((~scaled.any(axis=1), "a zero vector has no direction, which cosine needs"))
        if self.metric == "haversine":
            checks.append((np.abs(vectors[:, 0]) > 90, "the latitude is outside -90 to 90; it must come first"))
            checks.append((np.abs(vectors[:, 1]) > 360, "the longitude is outside -360 to 360"))
        return {row: reason for failed, reason in reversed(checks) for row in np.flatnonzero(failed).tolist()}

    def embed(self, vectors: Reals) -> Reals:
        """Rows without faults, in the inner space.

        Cosine works in float32, as embeddings are made in it. A vector has one direction in either precision.
        Where the `precision` is float16, rows come in float32 with no more digits than that has. Rounding turns a
        direction by a cosine distance of about 2e-8. With no scale, a row that is embedded again stays as it is.
        Rows in float16 come from `narrow`, and are there already.
        """
        inner = self.embed_for_store(vectors)
        return inner.astype(np.float32) if inner.dtype == np.float16 != vectors.dtype else inner

    def embed_for_store(self, vectors: Reals) -> Reals:
        """As `embed`, but rows that have float16's digits come in float16, as numpy is slow to convert it."""
        if vectors.dtype == np.float16:
            return vectors
        if self.table:
            return self.table.embed(vectors)
        if self.metric == "cosine" and vectors.dtype != np.float32:
            vectors = _with_single_digits(vectors)
        if self.metric == "haversine":
            latitude, longitude = np.radians(vectors, dtype=np.float64).T
            ring = np.cos(latitude)
            unit = np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=1)
            return np.ascontiguousarray(EARTH_RADIUS_KM * unit)
        scaled = vectors if self.scale is None else vectors / self.scale
        scaled = np.require(scaled, np.float32 if scaled.dtype == np.float32 else np.float64, ("C", "W", "A"))
        if self.metric != "cosine":
            return scaled
        return _half_directions(scaled) if self.precision is np.float16 else _directions(scaled, np.float32)

    def narrow(self, vectors: Reals) -> Reals:
        """Rows without faults, in the fewest bytes from which `embed` gives the same."""
        return self.embed_for_store(vectors) if self.precision is np.float16 else narrowed(vectors)

    def to_user(self, points: Floats) -> Floats:
        """Inner points or means, in the user's units."""
        if self.table:
            return self.table.to_user(points)
        if self.metric == "haversine":
            x, y, z = points.T
            return np.stack([np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))], axis=1)
        unscaled = points if self.scale is None else points * self.scale
        return _directions(unscaled, np.float64) if self.metric == "cosine" else unscaled

    def squared_step(self, distance: float) -> float:
        """A distance in the units of `radii`, as a squared distance between inner points times `axis_units`."""
        if self.metric == "cosine":
            return 2 * distance
        if self.metric == "haversine":
            return float(2 * EARTH_RADIUS_KM * np.sin(min(distance / (2 * EARTH_RADIUS_KM), np.pi / 2))) ** 2
        return distance * distance

    @property
    def axis_units(self) -> Floats:
        """What one inner unit along each axis is to `squared_step`."""
        return self.scale if self.scale is not None and self.metric == "euclidean" else np.ones(1)

    def radii(self, means: Floats, variances: Floats) -> Floats:
        """How far points with these inner means and per-axis variances typically lie from their centroids.

        Root mean square distance in the user's units, or a table's standardized ones; km for haversine;
        mean cosine distance for cosine.
        """
        if self.metric == "cosine":
            return np.asarray(np.maximum(0.0, 1 - np.linalg.norm(means, axis=1)))
        if self.metric == "haversine":
            chords = np.sqrt(variances.sum(axis=1) + (EARTH_RADIUS_KM - np.linalg.norm(means, axis=1)) ** 2)
            return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(1.0, chords / (2 * EARTH_RADIUS_KM))))
        return np.asarray(np.sqrt((variances if self.scale is None else variances * self.scale**2).sum(axis=1)))


def _with_single_digits(vectors: Reals) -> Reals:
    """Rounded as float32 rounds, also where they are too large or too small for it."""
    with np.errstate(over="raise", under="raise"), suppress(FloatingPointError):
        return vectors.astype(np.float32)
    fractions, exponents = np.frexp(vectors)
    return np.asarray(np.ldexp(fractions.astype(np.float32), exponents, dtype=np.float64))


def _half_directions(vectors: Reals) -> Reals:
    """One that is already rounded keeps its length, as dividing by that could round it another way."""
    directions = _directions(vectors, np.float32)
    if vectors.dtype == np.float32:
        is_short = np.bitwise_or.reduce(vectors.view(np.uint32), axis=1) & _BEYOND_HALF == 0
        if is_short.any():
            with np.errstate(over="ignore"):
                is_unit = np.abs(np.vecdot(vectors, vectors) - 1) < np.finfo(np.float16).eps
            np.copyto(directions, vectors, where=(is_short & is_unit)[:, None])
    return directions.astype(np.float16)


def _directions(vectors: Reals, precision: type[Precision]) -> NDArray[Precision]:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    tiny = lengths < 1e-100
    if tiny.any():  # their squares underflow
        lengths[tiny] = np.maximum(np.linalg.norm(vectors[tiny] * np.float64(1e200), axis=1) / 1e200, 5e-324)
    directions = np.empty(vectors.shape, precision)
    np.divide(vectors, lengths[:, None], out=directions)
    return directions
