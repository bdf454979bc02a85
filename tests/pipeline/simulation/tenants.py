"""Groups in the traffic, with points that change theirs and a group that comes and goes, and the audit of refusals."""

import json
import random
import zlib

from tests.pipeline import audit
from tests.pipeline.traffic import Sent

FIELD = "tenant"
STEADY = ("north", "south")  # each other id always has the same of these
MOVERS, VISITORS = 5, 8  # ids


class Tenants:
    """Each of its own ids keeps to one partition, so that the order of its revisions is beyond doubt."""

    def __init__(self, seed, partitions, may_regroup):
        self._random, self._partitions, self._may_regroup = random.Random(seed), partitions, may_regroup
        self._are_visiting = False

    def grouped(self, sent):
        try:
            value = json.loads(sent.value or b"")
        except ValueError:  # a tombstone, or broken on purpose
            return sent
        for point in value if isinstance(value, list) else [value]:
            point.setdefault(FIELD, STEADY[zlib.crc32(point["id"].encode() if "id" in point else sent.key) >> 7 & 1])
        return sent._replace(value=json.dumps(value).encode())

    def moves(self, now):
        groups = [*STEADY, "west", "guests", None]
        records = [self._sent("mover", self._random.randrange(MOVERS), self._random.choice(groups), now) for _ in "abc"]
        if self._random.random() < 0.4:
            self._are_visiting = not self._are_visiting
            records += [
                self._sent("visitor", at, "guests" if self._are_visiting else None, now) for at in range(VISITORS)
            ]
        return records

    def last_moves(self, now):
        """These end alike whether or not the earlier ones had expired."""
        return [self._sent("mover", number, group, now) for number in range(MOVERS) for group in (None, "west")]

    def foreseen_refusals(self, records):
        """The origins of those that are refused if no point leaves before its delete."""
        return self._replay(records, lambda origin, is_conflict: is_conflict)

    def audited_refusals(self, records, rejects, may_leave_early):
        """The origins of those that were refused. Raises AssertionError unless they are the right ones."""
        told = {audit.origin_of(reject): reject for reject in rejects}

        def is_refused(origin, is_conflict):
            assert is_conflict or origin not in told, "a point was refused that had no other group"
            assert origin in told or may_leave_early or not is_conflict, "a point changed its group without leave"
            return origin in told

        refused = self._replay(records, is_refused)
        for record in records:
            if (origin := (record.partition(), record.offset())) in refused:
                assert dict(told[origin].headers())["streamproc.code"] == b"regrouped"
                assert (told[origin].key(), told[origin].value()) == (record.key(), record.value())
        return refused

    def _replay(self, records, is_refused):
        groups, refused = {}, set()
        for record in (record for record in records if (record.key() or b"").startswith(b"mover")):
            origin, group = (record.partition(), record.offset()), record.value() and json.loads(record.value())[FIELD]
            if is_refused(
                origin, bool(group) and groups.get(record.key()) not in (None, group) and not self._may_regroup
            ):
                refused.add(origin)
            else:
                groups[record.key()] = group
        return refused

    def _sent(self, kind, number, group, now):
        """No group is a delete."""
        vector = [round(self._random.gauss(0, 1), 3), round(self._random.gauss(-500, 1), 3)]
        value = json.dumps({"vector": vector, "time": now, "tag": 0, FIELD: group}).encode() if group else None
        return Sent(number % self._partitions, 1000 * now, f"{kind}-{number}".encode(), value)
