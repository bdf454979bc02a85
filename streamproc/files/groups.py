"""The rows that a shard would refuse for their group, found while their lines are still known."""

from collections.abc import Iterable, Sequence

from streamproc.encoders.tables.schema import category_key
from streamproc.engine.settings import Settings
from streamproc.engine.spelling import ids_within_groups
from streamproc.files.request import Request
from streamproc.kernels.arrays import Bools


class GroupLimits:
    """An id stays in the group of its first usable row, and the first `max_groups` groups are all that there are."""

    def __init__(self, request: Request, settings: Settings) -> None:
        self.names: dict[
            str, str
        ] = {}  # of the groups so far; each maps to itself, so that all its ids share one string
        self._most = settings.max_groups
        may_clash = request.ids and not set(request.group_by) <= set(request.ids)
        self._homes: dict[str, str] | None = {} if may_clash and not settings.allow_regrouping else None
        self._regrouped = (
            f"the id of a point in another group (--id {ids_within_groups(request.group_by, request.ids)} "
            "tells them apart, and --allow-regrouping moves the point)"
        )
        self._too_many = f"a group beyond the first {self._most:,} (--max-groups allows more)"

    def refusals(self, ids: Sequence[str], groups: Sequence[str], usable: Bools) -> dict[int, str]:
        """The reason for each of the next rows that must be skipped."""
        names, homes, refused = self.names, self._homes, {}
        for row in usable.nonzero()[0].tolist():
            group = groups[row]
            if homes is not None and homes.get(ids[row], group) != group:
                refused[row] = self._regrouped
            elif group not in names and len(names) >= self._most:
                refused[row] = self._too_many
            else:
                group = names.setdefault(group, group)
                if homes is not None:
                    homes[ids[row]] = group
        return refused


def look_alikes(groups: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of names that may be two spellings of one, as `acme` and `ACME`, or `7` and `7.0`."""
    firsts: dict[str, str] = {}
    pairs = ((firsts.setdefault(category_key(name).removesuffix(".0"), name), name) for name in groups)
    return [(first, name) for first, name in pairs if first != name]
