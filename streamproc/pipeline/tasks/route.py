"""Route: decode input records, and hand their points to the shards that own them."""

from collections.abc import Sequence
from typing import NamedTuple

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import Producer, deliver
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch, Reject
from streamproc.pipeline.tasks.positions import Trail
from streamproc.pipeline.tasks.transit import Sent
from streamproc.pipeline.wire.blocks import Block, to_shards
from streamproc.pipeline.wire.chunks import PAYLOAD_BYTES

_MAX_REASON_BYTES = 1000


class Rejected(NamedTuple):
    """A record for the rejects topic."""

    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]
    code: str


class Routed(NamedTuple):
    """Every point of a partition below `offset` is on the blocks topic."""

    partition: int
    offset: int
    stamp: int | None = None  # the lowest Kafka timestamp among the records just read
    rejects: Sequence[Rejected] = ()
    trail: Trail | None = None


def route(
    config: WorkerConfig, decoder: Decoder, plain: Producer, fetches: Sequence[Fetch]
) -> tuple[list[Routed], list[Sent]]:
    """Blocks until the broker has every block, as a position that was stored sooner could skip points in a crash."""
    blocks, progress = [], []
    for fetch in fetches:
        decoded = decoder.decode(fetch)
        blocks.append(Block.of_records(decoded.batch, fetch.generation, decoded.offsets))
        rejects = [_written_back(config.topics.points, fetch, reject) for reject in decoded.rejects]
        progress.append(Routed(fetch.partition, int(fetch.offsets[-1]) + 1, int(fetch.stamps.min()), rejects))
    writes = to_shards(blocks, config.topics.blocks, config.settings.shards, config.epoch)
    sizes = [(write.partition, len(value or b"")) for write in writes for value in write.values]
    offsets = deliver(plain, writes)
    return progress, [Sent(shard, offset, size) for (shard, size), offset in zip(sizes, offsets, strict=True)]


def _written_back(topic: str, fetch: Fetch, reject: Reject) -> Rejected:
    key, value = fetch.keys[reject.index], fetch.values[reject.index]
    reason = reject.reason.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
    facts = {"reason": reason, "topic": topic, "partition": fetch.partition, "offset": reject.offset}
    if len(key or b"") + len(value or b"") > PAYLOAD_BYTES:
        key = key and key[: PAYLOAD_BYTES // 2]
        value = value and value[: PAYLOAD_BYTES - len(key or b"")]
        facts["truncated"] = "true"
    headers = [(f"streamproc.{name}", str(fact).encode()) for name, fact in facts.items()]
    return Rejected(key, value, headers, reject.code)
