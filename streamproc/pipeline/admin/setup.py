"""A worker's first steps: agreeing with the app's stored settings, and making its topics."""

import dataclasses
import logging
import time
from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace

from streamproc.errors import UserError
from streamproc.pipeline.admin.reset import count_workers, delete_topics, require_no_workers
from streamproc.pipeline.admin.stored_settings import (
    IN_USE,
    RESHARDED,
    START,
    SettingsLog,
    Start,
    StoredSettings,
    differences,
    stored_settings,
)
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets, partitions_of
from streamproc.pipeline.kafka.topics import Topics, create_missing, create_points_topic, partition_counts, verify

_WAYS_OUT = "use another --app, or start over with `streamproc reset --app {}`"
_LEAVING_SECONDS = 20.0

log = logging.getLogger(__name__)


def prepare_topics(connection: Connection, config: WorkerConfig) -> WorkerConfig:
    """Make this worker's options the app's, create what is missing, and return the config to run with.

    Raises UserError, and discards nothing, if stored points do not suit `config`. Safe to cut short at any step.
    """
    admin, topics = AdminClient(connection.confluent()), config.topics
    before = stored_settings(connection, topics)
    config = _with_label_partitions(config, before, partition_counts(admin))
    specs = topics.specs(config.settings.shards, config.label_partitions)
    start = Start.of(config, "schema.registry.url" in connection.registry)
    if before is not None:
        before = _with_format_1_points(connection, admin, topics, before)
        start = _with_format_1_keys(start, before)
        _require_agreement(before.after(start), start, config.app)
    if before is None or not before.resharding:
        _refuse_partial_state(connection, admin, topics)
    create_points_topic(admin, topics, config.settings.shards)
    create_missing(admin, {topics.settings: specs[topics.settings]})
    with closing(SettingsLog(connection, topics)) as settings_log:
        stored = before if before and before.after(start) == before else settings_log.append(START, start)
        _require_agreement(stored, start, config.app)
        if before is not None:
            _report(before, stored, topics)
        if stored.resharding:
            _reshard(admin, settings_log, stored.applied_to(config))
    create_missing(admin, specs)
    verify(admin, specs)
    return stored.applied_to(config)


def report_options(old: Start, new: Start) -> None:
    was, now = differences(old.options, new.options)
    if now:
        log.warning("The app's options changed to those of the worker that started last: %s (before: %s)", now, was)


def _report(before: StoredSettings, stored: StoredSettings, topics: Topics) -> None:
    if stored.epoch != before.epoch:
        log.info("No point was stored yet, so these settings replace the old, and %s is read anew", topics.points)
    elif before.has_options:
        report_options(before.start, stored.start)


def _with_label_partitions(
    config: WorkerConfig, before: StoredSettings | None, counts: Mapping[str, int]
) -> WorkerConfig:
    """The labels topic keeps the partitions that it was made with, by anyone: more would move ids between them."""
    asked, shards, labels = config.label_partitions, config.settings.shards, config.topics.labels
    if before is None:
        made = counts.get(labels)
    elif not (before.resharding or before.start.fixed_settings.shards != shards):
        made = before.start.label_partitions or shards
    elif _has_topics_for(config, counts):
        made = counts[labels]
    else:  # it will be made again
        made = asked or before.start.label_partitions
    if asked and made and asked != made:
        raise UserError(
            f"{labels} was made with {made} partitions, and --label-partitions {asked} cannot change that: "
            f"leave it out, {_WAYS_OUT.format(config.app)}"
        )
    wanted = asked or made
    return dataclasses.replace(config, label_partitions=None if wanted == shards else wanted)


def _has_topics_for(config: WorkerConfig, counts: Mapping[str, int]) -> bool:
    """Whether no topic must be made again for this --shards, as when an administrator has made them for it."""
    topics = config.topics
    sharded = topics.state, topics.models, topics.blocks
    return topics.labels in counts and all(counts.get(name) == config.settings.shards for name in sharded)


def _with_format_1_points(
    connection: Connection, admin: AdminClient, topics: Topics, stored: StoredSettings
) -> StoredSettings:
    """Format 1 did not mark an app as in use."""
    if stored.in_use or not (stored.from_format_1 and _hold_records(connection, admin, topics, topics.blocks)):
        return stored
    with closing(SettingsLog(connection, topics)) as settings_log:
        return settings_log.append(IN_USE, stored.epoch)


def _with_format_1_keys(start: Start, stored: StoredSettings) -> Start:
    """Format 1 took a key's text for the id, even if it was JSON, and its points must keep their ids."""
    if stored.from_format_1 and stored.in_use and start.fixed_settings.by_key and start.key_format == "auto":
        log.info("Keys are read as with --key-format string, which the stored ids were made with")
        return replace(start, key_format="string")
    return start


def _require_agreement(stored: StoredSettings, start: Start, app: str) -> None:
    theirs, ours = differences(stored.start.fixed, start.fixed)
    if ours and not stored.in_use:
        raise UserError(f"another worker of {app} has just started with {theirs}, but this one has {ours}")
    if ours:
        if stored.start.fixed_settings.scale and not start.fixed_settings.scale:
            theirs += " (typed, or worked out by --standardize)"
        raise UserError(
            f"the stored state of {app} was made with {theirs}, but this worker has {ours}. "
            f"Nothing was changed. Start it with the stored settings, {_WAYS_OUT.format(app)}"
        )


def _reshard(admin: AdminClient, settings_log: SettingsLog, config: WorkerConfig) -> None:
    """Delete the topics that have a partition for each shard. They hold no point."""

    def is_due() -> bool:
        stored = settings_log.read()
        return stored is not None and stored.resharding and stored.epoch == config.epoch

    topics = config.topics
    # Workers with the old settings stop by themselves, and one that was killed times out.
    deadline = time.monotonic() + config.session_timeout + _LEAVING_SECONDS
    while is_due() and count_workers(admin, topics) and time.monotonic() < deadline:
        time.sleep(0.2)
    if is_due():  # unless another new worker was quicker
        require_no_workers(admin, topics)
        if not _has_topics_for(config, partition_counts(admin)):
            _delete_sharded_topics(admin, config)
        settings_log.append(RESHARDED, config.epoch)


def _delete_sharded_topics(admin: AdminClient, config: WorkerConfig) -> None:
    topics = config.topics
    try:
        delete_topics(admin, [topics.state, topics.models, topics.blocks, topics.labels])
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        raise UserError(
            f"the topics of {topics.app} were not made for --shards {config.settings.shards}, and this user may not "
            f"make them again: give --shards the number of partitions that {topics.blocks} has"
        ) from error


def _refuse_partial_state(connection: Connection, admin: AdminClient, topics: Topics) -> None:
    if _hold_records(connection, admin, topics, topics.state, topics.merge_state):
        counts = partition_counts(admin)  # again, as another worker may have set up meanwhile
        missing = [name for name, spec in topics.specs(1).items() if spec.vital and name not in counts]
        if missing:
            raise UserError(
                f"{topics.app} has stored state, but its topic {missing[0]} is gone: {_WAYS_OUT.format(topics.app)}"
            )


def _hold_records(connection: Connection, admin: AdminClient, topics: Topics, *names: str) -> bool:
    counts = partition_counts(admin)
    partitions = [at for name in names for at in partitions_of(name, counts.get(name, 0))]
    with closing(Offsets(connection, topics)) as offsets:
        return any(offsets.end(partitions).values())
