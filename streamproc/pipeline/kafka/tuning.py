"""The librdkafka settings that users may pass on, and those that a guarantee rests on."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from streamproc.errors import UserError

log = logging.getLogger(__name__)


class _Reserved(NamedTuple):
    reason: str
    harmless: tuple[str, ...] = ()  # values that ask for what streamproc does anyway


_DURABLE = "a write counts only once every replica in sync has it"
_ORDERED = "retries must neither repeat nor reorder records"
_PATIENT = "a write must outlast an outage of any length"
_POSITIONS = "input positions are stored with the state, and lost input must be noticed"
_NAMED = "groups and transactional ids are named after --app"
_QUEUED = "a checkpoint must fit into the send queue"
_RESERVED = {
    **dict.fromkeys(["acks", "request.required.acks"], _Reserved(_DURABLE, ("all", "-1"))),
    **dict.fromkeys(["enable.idempotence", "enable.gapless.guarantee"], _Reserved(_ORDERED, ("true",))),
    **dict.fromkeys(["retries", "message.send.max.retries"], _Reserved(_PATIENT, ("2147483647",))),
    **dict.fromkeys(["message.timeout.ms", "delivery.timeout.ms"], _Reserved(_PATIENT, ("0",))),
    **dict.fromkeys(
        ["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"], _Reserved(_POSITIONS, ("false",))
    ),
    "auto.offset.reset": _Reserved(_POSITIONS, ("earliest", "smallest", "beginning", "error")),
    "enable.partition.eof": _Reserved(_POSITIONS, ("true",)),
    **dict.fromkeys(["group.id", "group.instance.id", "transactional.id"], _Reserved(_NAMED)),
    "receive.message.max.bytes": _Reserved("whatever a broker took must be read, if only to be rejected"),
    **dict.fromkeys(["queue.buffering.max.messages", "queue.buffering.max.kbytes"], _Reserved(_QUEUED)),
    "isolation.level": _Reserved("aborted records must not be read", ("read_committed",)),
    "partitioner": _Reserved("an id's records must share the partition that Java gives them", ("murmur2_random",)),
    "allow.auto.create.topics": _Reserved("a topic that a broker makes on demand can lose data", ("false",)),
    "delivery.report.only.error": _Reserved("a worker must learn where each block was written"),
}
# librdkafka's consumers join no group here, and the rest are objects in Python.
_WITHOUT_EFFECT = {
    *("session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms", "partition.assignment.strategy"),
    *("group.protocol", "logger", "on_delivery", "default.topic.config"),
}


def passed_on(given: Mapping[str, str]) -> dict[str, str]:
    """Those of these settings that librdkafka gets. Raises UserError."""
    passed, ignored = {}, []
    for name, value in given.items():
        # librdkafka takes a topic's settings with this prefix too.
        if reserved := _RESERVED.get(name.removeprefix("topic.")):
            if value.lower() not in reserved.harmless:
                raise UserError(f"the Kafka setting {name} cannot be changed, as {reserved.reason}: remove it")
        elif name not in _WITHOUT_EFFECT and _is_known(name, value):
            passed[name] = value
        else:
            ignored.append(name)
    if ignored:
        log.warning("Ignoring Kafka settings that have no effect on streamproc: %s", ", ".join(sorted(ignored)))
    return passed


def _is_known(name: str, value: str) -> bool:
    """Raises UserError if librdkafka knows the name and refuses the value."""
    from confluent_kafka import KafkaException, Producer

    try:
        Producer({name: value, "enable.idempotence": True, "log_level": 0})  # has no broker to connect to
    except KafkaException as error:
        if (complaint := error.args[0].str()).startswith("No such configuration property"):
            return False
        complaint = complaint.removeprefix("Failed to create producer: ").replace(f' "{value}"', "")
        raise UserError(f"librdkafka refuses the Kafka setting {name}: {complaint}") from None
    return True
