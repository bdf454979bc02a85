"""Whose turn it is among many groups. Each rests by its own cost, so no small one waits out the rest of a large."""

import math
from collections.abc import Callable, Container, Iterator, Mapping
from itertools import chain

_REST = 30  # times as long as a merge took, which keeps merging to a small share of a core
_LEAST_REST = 4.5  # the same where a merge is slow: under a fifth, with the work that goes with it
_FRESH_SECONDS = 4.0  # between those two, a merge and its rest take this long, so that a model comes within 5 s


class Schedule:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}  # when each waiting group began to
        self._rested_at: dict[str, float] = {}  # of those that still rest
        self._owed_until: dict[str, float] = {}  # the end of a rest that was put off

    def turns(self, waiting: Mapping[str, int], now: float, is_costly: Callable[[str], bool]) -> Iterator[str]:
        """The groups that may be merged now, in order. `waiting` says how many of each one's points have changed.

        The most overdue take turns with the least, so that a group which changes after thousands of others need not
        wait for them all. Those with no change come last.
        """
        self._since = {group: self._since.get(group, now) for group in waiting}
        self._rested_at = {group: time for group, time in self._rested_at.items() if time > now}
        self._owed_until = {group: time for group, time in self._owed_until.items() if time > now}
        changed = [group for group, changes in waiting.items() if changes]
        # Serving in proportion to the root of the demand gives the least mean wait.
        overdue = sorted(changed, key=lambda group: (self._since[group] - now) * math.sqrt(waiting[group]))
        latest = sorted(changed, key=lambda group: (-self._since[group], -waiting[group]))
        order = dict.fromkeys(chain(chain.from_iterable(zip(overdue, latest, strict=True)), waiting))
        return (group for group in order if group not in self._rested_at or not is_costly(group))

    def rest(self, costs: Mapping[str, float], now: float, surveyed: Container[str] = ()) -> None:
        """These groups have just been given models, each for so many seconds of processor time.

        Many cheap groups rest as one that costs as much as all, as far as each then stays fresh. After a full merge
        that has `surveyed` a group, cheap ones may follow, so its rest is taken only if another full one comes instead.
        """
        busy_groups = len(self._since.keys() | self._rested_at.keys() | costs.keys())
        for group, cost in costs.items():
            seconds = max(_LEAST_REST * cost, min(_REST * cost * busy_groups, _FRESH_SECONDS - cost))
            if group in surveyed and group in self._owed_until:
                seconds += self._owed_until.pop(group) - (now - cost)
            elif group in surveyed:
                self._owed_until[group], seconds = now + seconds, min(seconds, _FRESH_SECONDS)
            self._rested_at[group] = max(self._rested_at.get(group, now), now + seconds)

    def served(self, group: str) -> None:
        self._since.pop(group, None)
