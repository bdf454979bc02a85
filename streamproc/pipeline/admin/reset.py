"""Deleting an app's state and output, so that its workers start over."""

import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from streamproc.errors import UserError
from streamproc.pipeline.kafka.topics import REQUEST_SECONDS, Topics, partition_counts


def topics_to_delete(admin: AdminClient, topics: Topics, with_points: bool) -> list[str]:
    """What a reset would delete. Raises UserError while workers run."""
    require_no_workers(admin, topics)
    existing = partition_counts(admin)
    # Without any of these no worker ever ran, and topics such as APP-events are someone else's.
    ran = existing.keys() & {topics.settings, topics.blocks, topics.merge_state}
    names = [*([topics.named("points")] if with_points else []), *(topics.specs(1) if ran else [])]
    return [name for name in names if name in existing]


def delete_app(admin: AdminClient, topics: Topics, names: Sequence[str]) -> None:
    """Return once the topics are gone. If it is cut short, it can be run again."""
    require_no_workers(admin, topics)
    try:
        admin.delete_consumer_groups([topics.group], request_timeout=REQUEST_SECONDS)[topics.group].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise
    delete_topics(admin, names)


def delete_topics(admin: AdminClient, names: Sequence[str]) -> None:
    """In this order. Returns once they are gone."""
    for name in names:
        try:
            admin.delete_topics([name], request_timeout=REQUEST_SECONDS)[name].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
    deadline = time.monotonic() + REQUEST_SECONDS
    while partition_counts(admin).keys() & names and time.monotonic() < deadline:
        time.sleep(0.05)


def count_workers(admin: AdminClient, topics: Topics) -> int:
    group = admin.describe_consumer_groups([topics.workers], request_timeout=REQUEST_SECONDS)[topics.workers].result()
    return len(group.members)


def require_no_workers(admin: AdminClient, topics: Topics) -> None:
    if count := count_workers(admin, topics):
        raise UserError(
            f"{topics.app} still has workers ({count}): stop them first. "
            "One that was killed counts until its session times out"
        )
