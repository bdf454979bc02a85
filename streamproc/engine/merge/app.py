"""What the mergers of all groups have in common."""

import dataclasses
import hashlib
from collections.abc import Sequence

import msgspec

from streamproc.engine.settings import Settings
from streamproc.engine.space import Space


class Numbers(msgspec.Struct):
    """Where the app's numberings stand. A group's own numbers rise with gaps."""

    model: int = 0  # the last one given, like `correction`
    correction: int = 0
    cluster: int = 0  # the next id to give, like `theme`
    theme: int = 0


class App:
    def __init__(self, settings: Settings, dimensions: int) -> None:
        self.space = Space(settings, dimensions)
        self.feature_names: Sequence[str] | None = None  # for advice
        self.numbers = Numbers()
        self.settings = settings

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings, self.settings_digest = settings, digest_of(settings)


def digest_of(settings: Settings) -> str:
    """Of the settings that a merge depends on."""
    merging = dataclasses.replace(settings, allow_regrouping=False, max_groups=1)
    return hashlib.blake2b(repr(merging).encode(), digest_size=8).hexdigest()
