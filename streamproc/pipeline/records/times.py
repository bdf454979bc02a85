"""Event times, from a document's `time` or from the field that `--time` names."""

import math
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamproc.engine.epochs import epoch_seconds, parse_time
from streamproc.kernels.arrays import Floats
from streamproc.pipeline.records.documents import Documents, is_blank, or_else
from streamproc.pipeline.records.rows import Fault, Faults


def read_times(documents: Documents, path: str | None, faults: Faults) -> Floats:
    """Seconds since 1970; NaN where there is no time, or a fault."""
    column = documents.column(path or "time")
    if path and None in column:
        standard = zip(documents.column("vector"), documents.column("time"), strict=True)
        column = or_else(column, [None if vector is None else time for vector, time in standard])
    if is_blank(column):
        return np.full(len(column), np.nan)
    try:
        numbers = msgspec.convert(column, list[float | None])
    except msgspec.ValidationError:
        numbers = faults.attempt(partial(_read_one, path or "time"), column, documents.places)
    return epoch_seconds(np.array(numbers, np.float64))


def _read_one(path: str, value: Any) -> float | None:
    if value is None:
        return None
    if type(value) in (str, float, int) and math.isfinite(number := parse_time(value)):
        return number
    raise Fault("bad_time", f'"{path}" is neither a time since 1970 nor an ISO 8601 date')
