"""An independent check of the counts over time: what the input and the labels call for, against the stored state."""

import json
from collections import Counter, defaultdict

from streamproc.engine.trends.counts import Counted, Periods, Selection
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.shard import ShardTask
from tests.pipeline.audit import points_in


def stored_counts(config, state, merge_state):
    """By cluster and minute, as a reader gets them. `state` has each shard's table."""
    periods, selection = Periods.of(60), Selection.of(MergeTask(config, dict(merge_state)).coordinator.overview.lineage)
    shards = [ShardTask(config, index, dict(table)).shard for index, table in enumerate(state)]
    rows = Counted.total([shard.counts(periods, selection) for shard in shards]).rows(periods)
    return sum((Counter({(row.cluster, row.start): row.count}) for row in rows), Counter())  # over the groups


def check_counts(counts, records, live, label_records, events):
    """Raise AssertionError unless the counts are right. `live` has the ids that should be.

    An id that is written again counts again only if it had expired by then, which the input does not tell. So such ids
    give bounds, and all others exact figures.
    """
    revisions, last_labels = defaultdict(list), {}
    for record in records:
        try:
            for name, point in points_in(record):
                revisions[name].append((record.timestamp()[1], point is None, record.partition(), point))
        except ValueError:
            continue
    for record in label_records:
        if record.value():
            last_labels[record.key().decode()] = json.loads(record.value())["cluster"]

    least, most, labelled = Counter(), Counter(), Counter()
    for name, own in revisions.items():
        last = max({revision[2]: revision for revision in own}.values())[-1]
        most.update(_minute(point) for *_, point in own if point)
        if last:
            least[_minute(last)] += 1
            if name in live or (len(own) == 1 and name in last_labels):
                labelled[_survivor(last_labels[name], events), _minute(last)] += 1
    by_minute = Counter()
    for (_, minute), count in counts.items():
        by_minute[minute] += count
    assert by_minute >= least, "a point is missing from the counts"
    assert by_minute <= most, "a point was counted twice"
    assert counts >= labelled, "a point is counted under another cluster"
    return labelled


def _minute(point):
    return point["time"] // 60 * 60


def _survivor(cluster, events):
    merged_into = {}
    for event in events:
        if event["type"] == "merged":
            merged_into |= dict.fromkeys(event["parents"], event["cluster"])
        merged_into.pop(event["cluster"], None)
    while cluster in merged_into:
        cluster = merged_into[cluster]
    return cluster
