"""Raise an alert when a new cluster appears, or a known one spikes.

Usage: python alert_on_born.py BROKER APP
"""

import json
import sys
from contextlib import closing, suppress

from confluent_kafka import Consumer, TopicPartition

broker, app = sys.argv[1:]
config = {
    "bootstrap.servers": broker,
    "isolation.level": "read_committed",
    "group.id": f"born-alerts-{app}",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "topic.metadata.refresh.interval.ms": 3000,  # to notice the topic soon, if no worker has made it yet
}


def newest_members(cluster, count=5, tail=20_000):
    """Their kept fields, or else their ids. A cluster that spikes has many among each partition's last labels."""
    topic, labels = f"{app}-labels", {}
    with closing(Consumer(config | {"enable.partition.eof": True})) as reader:
        partitions = [TopicPartition(topic, number) for number in reader.list_topics(topic).topics[topic].partitions]
        for partition in partitions:
            first, end = reader.get_watermark_offsets(partition)
            reader.assign([TopicPartition(topic, partition.partition, max(first, end - tail))])
            while (record := reader.poll(10)) is not None and not record.error() and record.offset() < end:
                labels[record.key().decode()] = json.loads(record.value() or "{}")
    members = [(label["time"], name) for name, label in labels.items() if label.get("cluster") == cluster]
    return [labels[name].get("fields", name) for _, name in sorted(members, reverse=True)[:count]]


consumer = Consumer(config)
consumer.subscribe([f"{app}-events"])

with suppress(KeyboardInterrupt), closing(consumer):
    while True:
        if (record := consumer.poll(1)) is None:
            continue
        if record.error():  # the consumer tries again by itself
            print(record.error().str(), file=sys.stderr)
            continue
        event = json.loads(record.value())
        if event["type"] == "born" and not event["initial"]:  # the clusters of the warm-up are no news
            about = list(event.get("fields", {}).values()) or event["exemplars"]  # there are fields with --keep
            title = f" {event['title']!r}" if event.get("title") else ""  # there is one with --text or --standardize
            news = f"cluster {event['cluster']}{title} appeared with {event['size']} point{'s' * (event['size'] != 1)}"
            print(f"ALERT: {news}, such as {about}", flush=True)
        elif event["type"] == "spiked" and not event["initial"]:
            called = [text for text in (event["name"], event.get("title")) if text]
            print(
                f"ALERT: cluster {event['cluster']} {called} spiked with {event['count']} points in "
                f"{event['seconds']:.0f} s, where {event['expected']:.1f} are usual. "
                f"The newest: {newest_members(event['cluster'])}",
                flush=True,
            )
        # After the alert, so that a crash repeats it rather than loses it.
        consumer.commit(record)
