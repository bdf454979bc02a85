"""Where a record keeps its point, and the limits on a record."""

import re
from dataclasses import dataclass

from streamproc.engine.settings import MAX_DIMENSIONS
from streamproc.errors import UserError

MAX_RECORD_BYTES = 4 * 1024 * 1024
MAX_PACKED_POINTS = 65_535
MAX_NESTING = 64
MAX_KEPT_FIELDS = 16

TEXT = "text"  # the field that an embedder reads unless others are named
GROUP = "streamproc.group"  # names a point's group in place of the --group-by fields, for a producer that knows none
BY_KEY = ("key",)
BY_OFFSET = ("offset",)
KEY_FORMATS = ("string", "long", "int", "uuid", "json", "auto")

_FIELD = re.compile(r'[^"\\\x00-\x1f]+')
_MAX_FIELD_BYTES = 128


@dataclass(frozen=True)
class Layout:
    """Fields are named by paths such as `position.lat` or `coordinates.0`. Raises UserError."""

    dimensions: int
    features: tuple[str, ...] = ()  # each a number or an array of numbers
    id: tuple[str, ...] = BY_KEY  # or BY_OFFSET, or fields
    time: str | None = None
    keep: tuple[str, ...] = ()
    input_topic: str | None = None
    key_format: str = "auto"
    text: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()  # BY_KEY, or fields

    def __post_init__(self) -> None:
        if not 1 <= self.dimensions <= MAX_DIMENSIONS:
            raise UserError(f"points must have 1 to {MAX_DIMENSIONS} dimensions, not {self.dimensions}")
        if len(self.features) > self.dimensions:
            raise UserError(f"--features names {len(self.features)} fields, but --dimensions is {self.dimensions}")
        if len(self.keep) > MAX_KEPT_FIELDS:
            raise UserError(f"--keep takes at most {MAX_KEPT_FIELDS} fields")
        if self.key_format not in KEY_FORMATS:
            raise UserError(f"--key-format must be one of {', '.join(KEY_FORMATS)}, not {self.key_format!r}")
        if set(self.id) <= set(self.group_by) and self.id != BY_OFFSET:
            raise UserError(
                f"with --id {self.id_rule} and --group-by {','.join(self.group_by)}, each point would be a group "
                "of its own: name the points with --id offset, or with fields that tell a group's points apart"
            )
        for path in self.paths:
            if not _FIELD.fullmatch(path) or len(path.encode()) > _MAX_FIELD_BYTES:
                raise UserError(
                    f"{path!r} cannot name a field: use 1 to {_MAX_FIELD_BYTES} bytes with no quote or backslash"
                )

    @property
    def id_rule(self) -> str:
        """As `--id` spells it."""
        return ",".join(self.id)

    @property
    def id_fields(self) -> tuple[str, ...]:
        return () if self.id in (BY_KEY, BY_OFFSET) else self.id

    @property
    def group_fields(self) -> tuple[str, ...]:
        return () if self.group_by == BY_KEY else self.group_by

    @property
    def beside_vector(self) -> tuple[str, ...]:
        """The fields that the standard form carries, apart from its vector, id and time."""
        return *self.keep, *self.text, *((GROUP,) if self.group_by else ())

    @property
    def paths(self) -> tuple[str, ...]:
        """Every field that the user named."""
        time = () if self.time is None else (self.time,)
        return *self.features, *self.text, *self.id_fields, *self.keep, *time, *self.group_fields
