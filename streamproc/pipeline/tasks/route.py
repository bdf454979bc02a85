"""Route: decode input records, and hand their points to the shards that own them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.transactions import Producer, deliver
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch, Reject
from streamproc.pipeline.tasks.flow_control import SentBlock
from streamproc.pipeline.wire.blocks import Block, to_shards
from streamproc.pipeline.wire.chunks import PAYLOAD_BYTES

_MAX_REASON_BYTES = 1000
_MAX_FRAME_BYTES = 200


class Rejected(NamedTuple):
    """A record for the rejects topic."""

    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]
    code: str

    @property
    def reason(self) -> str:
        return dict(self.headers)["streamproc.reason"].decode()


def route(
    config: WorkerConfig,
    decoder: Decoder,
    plain: Producer,
    fetches: Sequence[Fetch],
    should_stop: Callable[[], bool] = lambda: False,
) -> tuple[dict[int, list[Rejected]], list[SentBlock]]:
    """Blocks until the broker has every block, as a position that was stored sooner could skip points in a crash.

    Raises Stopped, with nothing sent, if it `should_stop` while it embeds.
    """
    blocks, rejects = [], {}
    for fetch in fetches:
        decoded = decoder.embed(decoder.decode(fetch), should_stop)
        blocks.append(Block.of_records(decoder.narrow(decoded.batch), fetch.generation, decoded.offsets))
        rejects[fetch.partition] = [written_back(config.topics.points, fetch, each) for each in decoded.rejects]
    writes = to_shards(blocks, config.topics.blocks, config.settings.shards, config.epoch)
    sizes = [(write.partition, len(value or b"")) for write in writes for value in write.values]
    offsets = deliver(plain, writes)
    return rejects, [SentBlock(shard, offset, size) for (shard, size), offset in zip(sizes, offsets, strict=True)]


def written_back(topic: str, fetch: Fetch, reject: Reject, extra: Sequence[tuple[str, bytes]] = ()) -> Rejected:
    """The record as it came, with headers that say why, and `extra` ones."""
    room = PAYLOAD_BYTES - sum(len(fact) for _, fact in extra)
    key, value = fetch.keys[reject.index], fetch.values[reject.index]
    reason = reject.reason.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
    facts = {
        "reason": reason,
        "code": reject.code,
        "topic": topic,
        "partition": fetch.partition,
        "offset": reject.offset,
    }
    if len(key or b"") + len(value or b"") > room:
        key = key and key[: room // 2]
        value = value and value[: room - len(key or b"")]
        facts["truncated"] = "true"
    headers = [(f"streamproc.{name}", str(fact).encode()) for name, fact in facts.items()]
    schema_ids = fetch.schema_ids.get(reject.index, {})  # without which nobody could read the record
    headers += [(name, frame) for name, frame in schema_ids.items() if len(frame) <= _MAX_FRAME_BYTES]
    return Rejected(key, value, [*headers, *extra], reject.code)
