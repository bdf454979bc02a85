"""Searching the kept text of the newest points, in the shards that hold them."""

from collections import Counter, defaultdict
from functools import partial

import msgspec
import numpy as np

from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Floats, Int32s, Ints
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.protocol import Worker
from streamproc.pipeline.web.trends import PASS_SECONDS
from streamproc.pipeline.web.view.questions import Hit, Search, Searched
from streamproc.pipeline.web.view.values import legible, value_texts
from streamproc.pipeline.web.view.words import excerpt, rows_with_all

SEARCHED_POINTS = 500_000  # of all shards, as is the next
SEARCHED_BYTES = 64_000_000
HITS_OF_ONE = 50  # that are listed for one cluster; a search of all gives one for each
_AT_ONCE = 8000  # points whose kept fields are copied while their shard waits


class Found(msgspec.Struct, frozen=True):
    points: int
    searched: int
    members: dict[int, int]  # that match, by label
    hits: dict[int, list[Hit]]  # the newest of them first


async def ask_search(asker: Asker, shards: int, words: list[str], cluster: int | None, group: str | None) -> Found:
    """Among all points, or those with one label or group. Raises Refusal."""
    bounds = SEARCHED_POINTS // shards, SEARCHED_BYTES // shards
    parts = await asker.every_shard(lambda asked: Search(asked, words, cluster, *bounds, group), Searched, PASS_SECONDS)
    members, hits = Counter[int](), defaultdict(list)
    for part in parts:
        members.update(part.members)
    for hit in sorted((hit for part in parts for hit in part.hits), key=lambda hit: -hit.time):
        hits[hit.cluster].append(hit)
    newest = {label: own[:HITS_OF_ONE] for label, own in hits.items()}
    return Found(sum(part.points for part in parts), sum(part.searched for part in parts), members, newest)


def search(worker: Worker, index: int, question: Search) -> Searched | None:
    """None unless this worker owns the shard. Blocks; the shard waits only while texts are copied."""
    group = question.group
    newest = worker.read_shards(
        lambda shard: shard.sampler_of(group).newest(question.points, question.cluster), [index]
    )
    if index not in newest:
        return None
    (slots, points), members, hits = newest[index], Counter[int](), []
    room, skipped, most = question.bytes, points - len(slots), 1 if question.cluster is None else HITS_OF_ONE
    for start in range(0, len(slots), _AT_ONCE):
        if room <= 0:
            skipped += len(slots) - start
            break
        copy = partial(_copy, slots[start : start + _AT_ONCE], group)
        if not (copied := worker.read_shards(copy, [index]).get(index)):
            return None
        ids, kept, labels, times = copied
        fitting = int(np.count_nonzero(kept.bounds[:-1] < room))
        room, skipped = room - len(kept.data), skipped + len(kept) - fitting
        texts = value_texts(kept)[:fitting]
        rows = np.array(rows_with_all(texts, question.words), np.int64)
        rows = rows if question.cluster is None else rows[labels[rows] == question.cluster]
        for row, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
            members[label] += 1
            if members[label] <= most:
                [name], text = ids.take(np.array([row])).to_strings(), legible(texts[row])
                hits.append(Hit(label, name, float(times[row]), excerpt(text, question.words)))
    return Searched(index, points, points - skipped, dict(members), hits)


def _copy(slots: Ints, group: str | None, shard: Shard) -> tuple[Texts, Texts, Int32s, Floats]:
    sampler = shard.sampler_of(group)
    live = sampler.labelled(slots)
    return sampler.ids(live), sampler.kept(live), sampler.labels(live), sampler.times(live)
