"""Writes the samples of today's stored format: python -m tests.pipeline.tasks.stored_sample

Once a format is released, its samples must never be written again, so those that exist are left alone.
"""

from pathlib import Path

import msgspec
import numpy as np

from streamproc.engine import codec
from streamproc.engine.corrections import Request
from streamproc.engine.messages import deletes, upserts
from streamproc.engine.saved import Saved
from streamproc.engine.settings import Settings
from streamproc.engine.texts import Texts
from streamproc.pipeline.admin.stored_settings import FixedSettings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.positions import Position
from tests.pipeline.tasks.support import Wired, blobs, config_with

CONFIG = config_with(shards=2)
DIMENSIONS, TENANTS, START = 66, ("acme", "é/2"), 1_728_000_000
GROUPED = WorkerConfig(
    "app", Layout(DIMENSIONS, group_by=("tenant",)), Settings(metric="cosine", shards=2, max_points=180)
)


class Sample(msgspec.Struct):
    settings: bytes  # the record of the settings topic
    tables: dict[str, dict[bytes, bytes]]  # the state topics, compacted


def path_of(version, suffix=".msgpack"):
    return Path(__file__).with_name(f"format-{version}{suffix}")


def tickets(numbers):
    """Two tenants, each with the same three topics. A point's number gives its tenant, its topic and its minute."""
    numbers = np.asarray(numbers)
    noise = np.random.default_rng(numbers[0]).normal(0, 0.02, (len(numbers), DIMENSIONS))
    names = (Texts.from_strings(column) for column in (list(map(str, numbers)), [TENANTS[at % 2] for at in numbers]))
    batch = upserts(next(names), np.eye(3, DIMENSIONS)[numbers % 3] + noise, START + 60.0 * numbers)
    return msgspec.structs.replace(batch, groups=next(names))


def label_of(wired, number):
    return max(int(task.shard.lookup(Texts.from_strings([str(number)])).cluster[0]) for task in wired.shards)


def plain_app():
    wired = Wired(CONFIG)
    wired.shards[0].progress.positions[0] = Position("topic", 0, 330)
    for batch in (blobs(range(300)), deletes(blobs(range(30)).ids, 2)):
        wired.feed(batch)
        wired.settle()
    return wired


def grouped_app():
    """With float16 vectors, expired points, a name and a correction."""
    wired = Wired(GROUPED)
    for start in 0, 120:
        wired.feed(tickets(range(start, start + 120)))
        wired.settle()
    wired.deliver(wired.merge.rename(label_of(wired, 234), "Lost cards"))
    wired.deliver(wired.merge.correct(Request.of(merge=[label_of(wired, 235), label_of(wired, 237)]), START)[1])
    wired.turn()
    wired.settle()
    return wired


if __name__ == "__main__":
    for suffix, app in (".msgpack", plain_app()), ("-groups.msgpack", grouped := grouped_app()):
        if not (path := path_of(codec.FORMAT_VERSION, suffix)).exists():
            path.write_bytes(msgspec.msgpack.encode(Sample(codec.encode(FixedSettings.of(app.config)), app.tables)))
    if not (path := path_of(codec.FORMAT_VERSION, "-groups.model")).exists():
        Saved.of_running([task.shard for task in grouped.shards], grouped.merge.coordinator, None, b"").write(path)
