"""Decoding records without a broker."""

import json

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import Layout

PARTITION, FIRST_OFFSET, STAMP = 3, 100, 1_700_000_000_000


def fetch_of(values, keys=None, generation=0, first=FIRST_OFFSET):
    """Values that are neither bytes nor None are written as JSON. Keys default to k0, k1, …"""
    values = [value if value is None or isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    keys = keys or [b"k%d" % index for index in range(len(values))]
    return Fetch(PARTITION, generation, keys, values, first + np.arange(len(values)), np.full(len(values), STAMP))


def decode(values, keys=None, settings=None, generation=0, registry=None, dimensions=2, **layout):
    decoder = Decoder(Layout(dimensions, **layout), settings or Settings(), registry)
    return decoder.decode(fetch_of(values, keys, generation))


def points(decoded):
    """(id, vector) for each row; None for the vector of a delete."""
    batch = decoded.batch
    rows = zip(batch.ids.to_strings(), batch.vectors.tolist(), batch.deleted, strict=True)
    return [(name, None if deleted else vector) for name, vector, deleted in rows]


def codes(decoded):
    return {reject.index: reject.code for reject in decoded.rejects}
