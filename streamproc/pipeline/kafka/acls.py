"""The least rights that a worker needs on topics that someone else has made."""

from typing import Literal, NamedTuple

from streamproc.pipeline.kafka.topics import Topics


class Acl(NamedTuple):
    resource: Literal["topic", "group", "transactional-id"]
    name: str
    operations: tuple[str, ...]
    pattern: Literal["literal", "prefixed"] = "literal"


def worker_acls(topics: Topics) -> list[Acl]:
    own = ("Read", "Write", "DescribeConfigs")
    trimmed = topics.blocks, topics.summaries  # deleting records takes the right to delete the topic
    return [
        Acl("topic", topics.points, ("Read", "DescribeConfigs")),
        *(Acl("topic", name, own) for name in topics.specs(1) if name not in trimmed),
        *(Acl("topic", name, (*own, "Delete")) for name in trimmed),
        *(Acl("group", name, ("Read",)) for name in (topics.group, topics.workers)),
        Acl("group", topics.named(""), ("Describe",), "prefixed"),  # a reader names a group, though it joins none
        Acl("transactional-id", topics.named(""), ("Write",), "prefixed"),
    ]
