"""The checks that every class makes of its settings. Light to import, as each command reads settings."""

import math
from numbers import Integral, Real


class SettingChecks:
    """For a class that holds each setting in an attribute of its name. Raises ValueError, naming the setting."""

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def _require_count(self, name: str, least: int = 1, optional: bool = False) -> None:
        value = getattr(self, name)
        holds = optional if value is None else isinstance(value, Integral) and int(value) >= least
        self._require(name, holds, f"a whole number from {least}")

    def _require_positive(self, name: str, optional: bool = False) -> None:
        value = getattr(self, name)
        self._require(name, optional if value is None else is_positive(value), "a number above 0")

    def _require_share(self, name: str, optional: bool = False) -> None:
        value = getattr(self, name)
        holds = optional if value is None else isinstance(value, Real) and 0 <= float(value) <= 1
        self._require(name, holds, "a number from 0 to 1")


def is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf
