"""`streamproc topics`: what an administrator must make for a worker that may create nothing."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Annotated

from typer import Option

from streamproc.cli.options import app_option, label_partitions_option, with_options, worker_model_options
from streamproc.pipeline.kafka.acls import Acl, worker_acls
from streamproc.pipeline.kafka.client_settings import MAX_RECORD_BYTES
from streamproc.pipeline.kafka.topics import DEFAULT_SHARDS, Topics, TopicSpec, points_spec

_PREAMBLE = f"""\
#!/bin/sh
# Arguments go to Kafka's tools, as in: sh FILE --bootstrap-server kafka:9093 --command-config admin.properties
# Topics get the broker's default replication, and need a max.message.bytes of {MAX_RECORD_BYTES} or more.
set -e"""


@with_options(app=app_option, label_partitions=label_partitions_option)
def topics(
    app: str,
    shards: Annotated[int, Option(metavar="N", help="As the workers will have it.")] = DEFAULT_SHARDS,
    label_partitions: int | None = None,
    input_topic: Annotated[
        str | None, Option(metavar="TOPIC", help="The existing topic that they will read.  [default: APP-points]")
    ] = None,
    principal: Annotated[
        str | None, Option(metavar="NAME", help="Who the workers log in as.  [default: User:APP]")
    ] = None,
    untuned: Annotated[
        bool, Option("--untuned", help="Only the settings that results depend on, for clusters that refuse others.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object instead of a shell script.")] = False,
) -> None:
    """Print the topics, settings and ACLs to create beforehand. Needs no broker."""
    names, shards = Topics(app, input_topic), worker_model_options(shards=shards).shards
    specs = ({} if input_topic else {names.points: points_spec(shards)}) | names.specs(shards, label_partitions)
    principal = principal or app
    principal = principal if ":" in principal else f"User:{principal}"
    if as_json:
        print(json.dumps(_described(specs, untuned, worker_acls(names), principal), indent=2))
    else:
        print(_PREAMBLE, "", *_creations(specs, untuned), "", *_grants(worker_acls(names), principal), sep="\n")


def _settings(spec: TopicSpec) -> dict[str, str]:
    return {name: str(value) for name, value in spec.config.items()}


def _described(specs: Mapping[str, TopicSpec], untuned: bool, acls: Sequence[Acl], principal: str) -> dict[str, object]:
    return {
        "topics": [
            {
                "name": name,
                "partitions": spec.partitions,
                "config": _settings(spec.untuned() if untuned else spec),
                "required": list(spec.untuned().config),
            }
            for name, spec in specs.items()
        ],
        "acls": [{"principal": principal, **acl._asdict()} for acl in acls],
    }


def _creations(specs: Mapping[str, TopicSpec], untuned: bool) -> Iterator[str]:
    for name, spec in specs.items():
        settings = map("=".join, _settings(spec.untuned() if untuned else spec).items())
        words = ["--create", "--if-not-exists", "--topic", name, "--partitions", str(spec.partitions)]
        yield f'kafka-topics.sh "$@" {shlex.join([*words, *_each("--config", list(settings))])}'


def _grants(acls: Sequence[Acl], principal: str) -> Iterator[str]:
    for (resource, pattern, operations), alike in groupby(
        acls, lambda acl: (acl.resource, acl.pattern, acl.operations)
    ):
        words = ["--add", "--allow-principal", principal, *_each("--operation", operations)]
        words += ["--resource-pattern-type", pattern, *_each(f"--{resource}", [acl.name for acl in alike])]
        yield f'kafka-acls.sh "$@" {shlex.join(words)}'


def _each(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
