"""`--from-model` in a running worker: claiming the app for a saved model, and seeding the tasks that it is given."""

import logging
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from confluent_kafka import Producer

from streamproc.engine.shard.dealing import deal
from streamproc.errors import UserError
from streamproc.pipeline.admin.model_file import ModelFile
from streamproc.pipeline.admin.stored_settings import SEED, Seed, SettingsLog
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.transactions import commit
from streamproc.pipeline.tasks.changelog import Entries, Replay
from streamproc.pipeline.tasks.merge import MergeTask
from streamproc.pipeline.tasks.seed import seed_shard, starting_positions
from streamproc.pipeline.worker.clients import Clients
from streamproc.pipeline.worker.input import InputReader

log = logging.getLogger(__name__)


class Seeding:
    """Methods block, and may run side by side. The model's file stays open only until `release`."""

    def __init__(self, path: Path | None = None, opened: ModelFile | None = None) -> None:
        """`opened` is for an app that had no state when the worker started."""
        self._path, self._opened, self._opening = path, opened, threading.Lock()

    def claim_app(self, connection: Connection, config: WorkerConfig) -> WorkerConfig:
        """Returns the config to run with. Of workers that start together, the first one's model counts."""
        if self._opened is None:
            return config
        with closing(SettingsLog(connection, config.topics)) as settings_log:
            stored = settings_log.append(SEED, Seed(config.epoch, self._opened.digest))
        if stored.epoch > config.epoch + bool(stored.seed):
            raise UserError(f"another worker of {config.app} has just started with other settings")
        if stored.seed != self._opened.digest:
            log_ignored(config.app)
            self.release()
        return stored.applied_to(config)

    def seed_shard(
        self, clients: Clients, writer: Producer, digest: str, index: int, entries: Entries, replay: Replay
    ) -> None:
        """Raises OwnershipLost or KafkaException, after which the task must be claimed again."""
        config, model = clients.config, self._model(digest)
        found = InputReader(clients, watchful=False).describe([index], config.settings.shards)
        same_input = model.origin is not None and model.origin.has_read(found)
        positions = starting_positions(model.origin.positions if model.origin else {}, found, same_input)
        sources = [partial(model.stored.parts, old) for old in model.stored.shard_indexes]
        parts = deal(sources, index, config.settings.shards, same_input)
        for writes in seed_shard(config, index, entries, replay, parts, positions):
            commit(writer, writes)
        where = "where the export left off" if same_input else "its start"
        log.info("Imported shard %d from %s. It reads %s from %s", index, model.path, found.name, where)

    def seed_merge(self, writer: Producer, digest: str, task: MergeTask) -> None:
        """Raises as `seed_shard` does."""
        source = self._model(digest).stored.coordinator()
        assert source is not None
        commit(writer, task.seed(source, time.time()))
        log.info("Imported %d clusters from %s", len(task.coordinator.overview.clusters), self._path)

    def release(self) -> None:
        self._opened = None

    def _model(self, digest: str) -> ModelFile:
        with self._opening:
            if self._opened is None and self._path is not None:
                self._opened = ModelFile.open(self._path)
            if self._opened is None or self._opened.digest != digest:
                raise UserError(
                    f"the app's import has not finished: start a worker with --from-model and the file whose SHA-256 "
                    f"is {digest}, or start over with `streamproc reset`"
                )
            return self._opened


def log_ignored(app: str) -> None:
    log.info("%s already has state, so --from-model is ignored, except to finish its own import", app)
