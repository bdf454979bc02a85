"""Writes the sample of today's stored format: python -m tests.pipeline.tasks.stored_sample

Once a format is released, its sample must never be written again.
"""

from pathlib import Path

import msgspec

from streamproc.engine import codec
from streamproc.engine.messages import deletes
from streamproc.pipeline.admin.stored_settings import FixedSettings
from streamproc.pipeline.tasks.positions import Position
from tests.pipeline.tasks.support import Wired, blobs, config_with

CONFIG = config_with(shards=2)


class Sample(msgspec.Struct):
    settings: bytes  # the record of the settings topic
    tables: dict[str, dict[bytes, bytes]]  # the state topics, compacted


def path_of(version):
    return Path(__file__).with_name(f"format-{version}.msgpack")


if __name__ == "__main__":
    wired = Wired(CONFIG)
    wired.shards[0].progress.positions[0] = Position("topic", 0, 330)
    for batch in (blobs(range(300)), deletes(blobs(range(30)).ids, 2)):
        wired.feed(batch)
        wired.settle()
    sample = Sample(codec.encode(FixedSettings.of(CONFIG)), wired.tables)
    path_of(codec.FORMAT_VERSION).write_bytes(msgspec.msgpack.encode(sample))
