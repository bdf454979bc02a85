import json
from types import SimpleNamespace

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.files.points import read_points
from streamproc.files.request import Request


def read(path, settings=None, by_time=False, **options):
    """All that the reader makes of a file, in memory."""
    files = tuple(map(str, path if isinstance(path, list) else [path]))
    with read_points(Request(files, **options), settings or Settings()) as points:
        batches = list(points.spool.batches(by_time=by_time))
        usable = [rows.only_usable() for rows in batches]
        return SimpleNamespace(
            all_ids=[name for rows in batches for name in rows.ids],
            ids=[name for rows in usable for name in rows.ids],
            vectors=[vector for rows in usable for vector in rows.vectors.tolist()],
            times=np.concatenate([[], *(rows.times for rows in usable)]).tolist(),
            kept=[json.loads(text) for rows in usable for text in rows.kept],
            features=points.feature_names,
            skipped=points.skipped.describe(),
            notes=points.table.notes,
        )
