"""The template that a cluster's log lines have in common."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import reduce

WILDCARD = "<*>"
COMPARED_LINES = 16


def template(lines: Iterable[str]) -> str:
    """The words that all the lines have, with WILDCARD where they differ. Earlier lines matter most."""
    distinct = sorted(list(dict.fromkeys(lines))[:COMPARED_LINES]) or [""]
    common = reduce(_common, [line.split() for line in distinct])
    return " ".join(common)


def is_blank(template: str) -> bool:
    return set(template.split()) <= {WILDCARD}


def _common(ours: list[str], theirs: list[str]) -> list[str]:
    if len(ours) == len(theirs):
        return [word if word == other else WILDCARD for word, other in zip(ours, theirs, strict=True)]
    words: list[str] = []
    for change, start, stop, *_ in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if change == "equal":
            words += ours[start:stop]
        elif WILDCARD not in words[-1:] + ours[stop : stop + 1]:
            words.append(WILDCARD)
    return words
