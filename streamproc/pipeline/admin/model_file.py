"""The saved model that `--from-model` names, and whether an app can start from it."""

import hashlib
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from streamproc.engine import codec
from streamproc.engine.saved import SavedFile
from streamproc.engine.settings import Settings
from streamproc.errors import UserError
from streamproc.pipeline.admin.stored_settings import Start, differences
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.layout import Layout
from streamproc.pipeline.tasks.positions import InputLog, Position


class Origin(msgspec.Struct, frozen=True):
    """What a file from `export` says of its app."""

    start: Start
    input_topic: str
    positions: dict[int, Position]  # every record below them is in the model

    def has_read(self, log: InputLog) -> bool:
        return self.input_topic == log.name and all(at.topic_id == log.topic_id for at in self.positions.values())


@dataclass(frozen=True)
class ModelFile:
    path: Path
    digest: str
    settings: Settings
    layout: Layout  # the exporting app's; from Python, the dimensions, any column names, and "group" if it has groups
    origin: Origin | None
    stored: SavedFile  # open, and read on demand

    @classmethod
    def open(cls, path: Path) -> Self:
        """Checks all of it. Raises UserError."""
        try:
            with ExitStack() as unless_good:
                file = unless_good.enter_context(path.open("rb"))
                stored = SavedFile(file)
                (points, has_groups), header = stored.census(), stored.header
                if stored.coordinator() is None or header.dimensions is None or not points:
                    raise ValueError("it holds no points")
                origin = codec.decode(header.origin, Origin) if header.origin else None
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                weakref.finalize(stored, unless_good.pop_all().close)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot use {path}: {getattr(error, 'strerror', error)}") from error
        unnamed = Layout(header.dimensions, tuple(header.feature_names or ()), group_by=("group",) * has_groups)
        return cls(path, digest, header.settings, origin.start.layout if origin else unnamed, origin, stored)

    def require_suits(self, config: WorkerConfig) -> None:
        """Raise UserError if its points would mean something else under `config`."""
        theirs, ours = _meaning(self.layout, self.settings), _meaning(config.layout, config.settings)
        # A column may have moved into a nested object, as from `lat` to `after.lat`.
        if (
            self.layout.features
            and config.layout.features
            and _ends(self.layout.features) != _ends(config.layout.features)
        ):
            theirs["features"], ours["features"] = self.layout.features, config.layout.features
        # Python's groups come from no field, so any field will do for them.
        groups = self.layout.group_by, config.layout.group_by
        if _ends(groups[0]) != _ends(groups[1]) and (self.origin or not all(groups)):
            theirs["group_by"], ours["group_by"] = groups
        if self.origin and self.origin.input_topic == config.topics.points:  # else one record could get two ids
            theirs["id"], ours["id"] = self.layout.id, config.layout.id
            if self.origin.start.fixed_settings.by_key:
                theirs["key_format"], ours["key_format"] = self.layout.key_format, config.layout.key_format
        made_with, has = differences(theirs, ours)
        if has:
            raise UserError(f"{self.path} was made with {made_with}, but this worker has {has}. Nothing was changed")


def _meaning(layout: Layout, settings: Settings) -> dict[str, object]:
    return {
        "dimensions": layout.dimensions,
        "metric": settings.metric,
        "scale": settings.scale,
        "schema": settings.schema,
        "fingerprint": settings.fingerprint,
    }


def _ends(paths: tuple[str, ...]) -> list[str]:
    return [path.rpartition(".")[2] for path in paths]
