"""What a shard refuses goes to the rejects topic as it came."""

import json

import numpy as np

from streamproc.engine.settings import Settings
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.client_settings import MAX_RECORD_BYTES
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Fetch
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.refusals import as_rejects, refused_records
from streamproc.pipeline.wire.blocks import Block
from tests.pipeline.records.fetches import FIRST_OFFSET, PARTITION, STAMP, fetch_of

CONFIG = WorkerConfig("app", Layout(2, id=("ticket",), group_by=("shop",)), Settings(max_groups=3))


def rejects_of(values, codes, stamp=STAMP):
    fetch = fetch_of(values)
    decoded = Decoder(CONFIG.layout, CONFIG.settings).decode(fetch)
    block = Block.of_records(decoded.batch, 0, decoded.offsets)
    refused = refused_records(CONFIG, block, codes)

    def read_back(partition, offsets):
        for at in np.array(offsets) - FIRST_OFFSET:
            yield Fetch(partition, 0, [fetch.keys[at]], [fetch.values[at]], fetch.offsets[[at]], np.array([stamp]))

    return fetch, list(as_rejects("points", refused, read_back))


def point(ticket):
    return {"vector": [1, 2], "shop": "a", "ticket": ticket}


def test_a_record_is_rejected_once_for_each_cause_with_its_place_and_ids():
    values = [point(1), point(2), [point(3), point(4), point(5), point(6)]]
    fetch, rejects = rejects_of(values, {1: "regrouped", 2: "too_many_groups", 4: "too_many_groups"})
    assert [(each.key, each.value) for each in rejects] == list(zip(fetch.keys, fetch.values, strict=True))[1:]
    single, packed = (dict(each.headers) for each in rejects)
    assert "--id shop,ticket" in rejects[0].reason and "--allow-regrouping" in rejects[0].reason
    place = [single[f"streamproc.{name}"].decode() for name in ("code", "topic", "partition", "offset")]
    assert place == ["regrouped", "points", str(PARTITION), str(FIRST_OFFSET + 1)]
    assert "3 groups" in rejects[1].reason and json.loads(packed["streamproc.ids"]) == ["3", "5"]


def test_another_record_at_the_same_offset_is_not_taken_for_it():
    _, [reject] = rejects_of([point(1)], {0: "regrouped"}, stamp=STAMP + 1)
    assert reject.value == b"" and dict(reject.headers)["streamproc.truncated"] == b"true"


def test_a_huge_record_still_fits_with_its_ids():
    _, [reject] = rejects_of([[point(f"{n:050}") for n in range(9000)]], dict.fromkeys(range(9000), "regrouped"))
    assert len(reject.value) + sum(len(name) + len(fact) for name, fact in reject.headers) < MAX_RECORD_BYTES
    assert dict(reject.headers)["streamproc.points"] == b"9000"
