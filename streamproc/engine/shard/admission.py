"""Which group each row of a batch goes to, and why an upsert is refused."""

import numpy as np

from streamproc.engine.messages import UNGROUPED, Batch, Refusal
from streamproc.engine.settings import Settings
from streamproc.engine.shard.groups import Groups
from streamproc.engine.shard.id_index import find_slots
from streamproc.engine.shard.points import LIVE, NONE, Points
from streamproc.kernels.arrays import Int32s


def admit(groups: Groups, batch: Batch, most: int, floor: int) -> tuple[Int32s, list[int]]:
    """Each upsert's group, or NONE for one too many; and the groups that this has made."""
    if batch.groups is None:
        made = [] if UNGROUPED in groups.numbers or batch.deleted.all() else [groups.add(UNGROUPED, floor)]
        return np.full(len(batch), groups.numbers.get(UNGROUPED, NONE), np.int32), made
    names = batch.groups.to_strings()
    owners = groups.find(names)
    rows = np.flatnonzero((owners == NONE) & ~batch.deleted)
    unknown = [names[row] for row in rows.tolist()]
    made = [groups.add(name, floor) for name in _with_room(groups, unknown, most)]
    owners[rows] = groups.find(unknown)
    return owners, made


def refusal(owner: int) -> Refusal:
    """For an upsert to this group, which was not stored."""
    return "too_many_groups" if owner == NONE else "regrouped"


def foresee(points: Points, groups: Groups, batch: Batch, settings: Settings) -> dict[int, Refusal]:
    """What would be refused of a batch of upserts. Changes nothing."""
    if batch.groups is None:
        return {}
    names = batch.groups.to_strings()
    owners = groups.find(names)
    unknown = [names[row] for row in np.flatnonzero(owners == NONE).tolist()]
    new = {name: len(groups.records) + at for at, name in enumerate(_with_room(groups, unknown, settings.max_groups))}
    owners[owners == NONE] = [new.get(name, NONE) for name in unknown]
    is_refused = owners == NONE
    if not settings.allow_regrouping:
        holders, slots = np.full(len(batch), NONE), find_slots(points, batch.ids)
        known = points.records[slots[slots != NONE]]
        holders[slots != NONE] = np.where(known["state"] == LIVE, known["group"], NONE)
        _, kinds, copies = np.unique(batch.ids.hashes(), return_inverse=True, return_counts=True)
        repeats, first = np.flatnonzero((copies[kinds] > 1) & (holders == NONE) & ~is_refused), dict[bytes, int]()
        pairs = zip(batch.ids.take(repeats).to_bytes(), owners[repeats].tolist(), strict=True)
        holders[repeats] = [first.setdefault(point, owner) for point, owner in pairs]
        is_refused |= (holders != NONE) & (holders != owners)
    return {row: refusal(owners[row]) for row in np.flatnonzero(is_refused).tolist()}


def _with_room(groups: Groups, unknown: list[str], most: int) -> list[str]:
    return list(dict.fromkeys(unknown))[: max(0, most - len(groups))]
