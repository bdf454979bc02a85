"""How values are spelled as a point's id, alike from topics and from Python."""

from collections.abc import Sequence

import msgspec


def spell_number(value: float) -> str:
    """As JSON writes it, truth values too. Some producers write every number as a float, so 7.0 is the same as 7."""
    return msgspec.json.encode(int(value) if type(value) is float and value.is_integer() else value).decode()


def ids_within_groups(group_by: Sequence[str], ids: Sequence[str]) -> str:
    """The `--id` under which the same id in two groups names two points."""
    return ",".join(dict.fromkeys((*group_by, *(ids or ("id",)))))


def join_ids(columns: Sequence[list[str]]) -> list[str]:
    """`join_id` of each row."""
    if len(columns) == 1:
        return columns[0]
    needs_escapes = any("\\" in text or ":" in text for text in map("".join, columns))
    return list(map(join_id if needs_escapes else ":".join, zip(*columns, strict=True)))


def join_id(parts: Sequence[str]) -> str:
    """One id from the values of several fields. A single value is the id as it stands."""
    if len(parts) == 1:
        return parts[0]
    return ":".join(part.replace("\\", "\\\\").replace(":", "\\:") for part in parts)
