"""Keeps a running worker in step with the app's stored settings."""

import asyncio
import contextlib
import threading
import time

from confluent_kafka import KafkaException

from streamproc.errors import UserError
from streamproc.pipeline.admin.setup import report_options
from streamproc.pipeline.admin.stored_settings import IN_USE, SettingsLog, Start, StoredSettings, differences
from streamproc.pipeline.records.decoder import Decoder
from streamproc.pipeline.records.fetch import Decoded, Fetch
from streamproc.pipeline.records.registry import Registry
from streamproc.pipeline.worker.clients import Clients

_TURN_SECONDS = 0.5
_TIMEOUT = 5.0


class AppSettings:
    """Replaces `clients.config` when the options change. Raises UserError once the app was corrected."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._log = SettingsLog(clients.connection, clients.config.topics, _TIMEOUT)
        self._reading = threading.Lock()
        self._in_use = False
        self.seed = ""  # as of the last refresh

    async def follow(self) -> None:
        while True:
            with contextlib.suppress(KafkaException):  # others report an outage
                await asyncio.to_thread(self.refresh)
            await asyncio.sleep(_TURN_SECONDS)

    def refresh(self) -> None:
        """Blocks, and raises KafkaException if there is no answer."""
        with self._reading:
            if (stored := self._log.read()) is not None:
                self._take(stored)

    def mark_in_use(self) -> None:
        """Block until no other worker can replace the settings any more."""
        while not self._in_use:
            try:
                with self._reading:
                    self._take(self._log.append(IN_USE, self._clients.config.epoch))
            except KafkaException as error:
                if error.args[0].name().endswith("AUTHORIZATION_FAILED"):
                    raise
                time.sleep(_TURN_SECONDS)

    def _take(self, stored: StoredSettings) -> None:
        config = self._clients.config
        own = Start.of(config)
        if stored.epoch != config.epoch:
            theirs, ours = differences(stored.start.fixed | stored.start.options, own.fixed | own.options)
            raise UserError(
                f"{config.app} had stored no point, and a newer worker started it over with "
                f"{theirs or 'other settings'}. This worker has {ours or 'the old ones'}, so it stops"
            )
        self._in_use, self.seed = stored.in_use, stored.seed
        if stored.start.options != own.options:
            self._clients.config = stored.applied_to(config)
            report_options(own, stored.start)


class AppDecoder(Decoder):
    """Reads by the app's current options, and lets no point out under settings that could still be replaced."""

    def __init__(self, clients: Clients, settings: AppSettings, registry: Registry | None) -> None:
        self._clients, self._config, self._app_settings = clients, clients.config, settings
        super().__init__(self._config.layout, self._config.settings, registry)

    def decode(self, fetch: Fetch) -> Decoded:
        if (config := self._clients.config) is not self._config:
            self._config = config
            self.configure(config.layout, config.settings)
        decoded = super().decode(fetch)
        if not decoded.batch.deleted.all():
            self._app_settings.mark_in_use()
        return decoded
