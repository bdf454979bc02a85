"""Keep a table of every point's current cluster, and print the clusters' sizes as they change.

Usage: python label_table.py BROKER APP
"""

import json
import sys
import uuid
from collections import Counter
from contextlib import closing, suppress

from confluent_kafka import Consumer

broker, app = sys.argv[1:]
consumer = Consumer(
    {
        "bootstrap.servers": broker,
        "isolation.level": "read_committed",
        # The table is in memory, so each run must read the topic from its start.
        "group.id": f"label-table-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "topic.metadata.refresh.interval.ms": 3000,  # to notice the topic soon, if no worker has made it yet
    }
)
consumer.subscribe([f"{app}-labels"])

table = {}
with suppress(KeyboardInterrupt), closing(consumer):
    while True:
        records = consumer.consume(10_000, timeout=1)
        for record in records:
            if record.error():  # the consumer tries again by itself
                print(record.error().str(), file=sys.stderr)
            elif record.value() is None:
                table.pop(record.key().decode(), None)
            else:
                table[record.key().decode()] = json.loads(record.value())["cluster"]
        if records:
            print(f"{len(table)} points: {dict(sorted(Counter(table.values()).items()))}", flush=True)
