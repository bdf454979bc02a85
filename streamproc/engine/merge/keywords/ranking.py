"""From the terms that members have to each cluster's or theme's keywords, and a title that no other has."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from streamproc.engine.merge import constants

KEYWORDS = 5
TITLE_KEYWORDS = 3

Profile = dict[str, float]  # the share of the members that have each term


def mean_profile(profiles: Iterable[Profile], count: int) -> Profile:
    """Of `count` profiles, the rest of which are empty. One more is too, so that a lone cluster has keywords."""
    usual: Profile = defaultdict(float)
    for profile in profiles:
        for term, share in profile.items():
            usual[term] += share / (count + 1)
    return usual


def rank(
    profiles: Mapping[int, Profile], usual: Profile, before: Mapping[int, Sequence[str]], least_share: float
) -> dict[int, list[str]]:
    """The terms of each that are both common in it and rarer in the others, the best first.

    The score is the term's part in the Kullback-Leibler divergence from the `usual` profile.
    """
    return {number: _best(profile, usual, before.get(number, ()), least_share) for number, profile in profiles.items()}


def _best(profile: Profile, usual: Profile, before: Sequence[str], least_share: float) -> list[str]:
    scores = {
        term: share * math.log(share / usual[term])
        for term, share in profile.items()
        if share * (constants.KEYWORD_LEAD if term in before else 1) >= least_share
    }
    least = constants.LEAST_SCORE * max(scores.values(), default=0.0)
    for place, term in enumerate(before):
        if term in scores:
            scores[term] *= constants.KEYWORD_LEAD ** (KEYWORDS - place)
    by_singular: dict[str, str] = {}
    for term in sorted((term for term in scores if scores[term] > least), key=lambda term: (-scores[term], term)):
        by_singular.setdefault(term.removesuffix("s"), term)
        if len(by_singular) == KEYWORDS:
            break
    return list(by_singular.values())


def keyword_titles(keywords: Sequence[str]) -> list[str]:
    """The titles that these keywords allow, the shortest first."""
    counts = range(min(TITLE_KEYWORDS, len(keywords)), len(keywords) + 1)
    return [", ".join(keywords[:count]) for count in counts if count]


def unique_titles(
    wishes: Mapping[int, list[str]], before: Mapping[int, str | None], kind: str, taken: Container[str | None] = ()
) -> dict[int, str]:
    """For each id the first of its wishes that is free, or else one with the id in it. Titles that still suit stay."""

    def choices(number: int) -> Iterator[str]:
        yield from wishes[number]
        yield f"{wishes[number][0]} ({kind} {number})" if wishes[number] else f"{kind} {number}"

    owners = {title: number for number in wishes if (title := before.get(number)) and title in choices(number)}
    for number in sorted(wishes.keys() - owners.values()):
        *plain, title = choices(number)
        title = next((wish for wish in plain if wish not in owners and wish not in taken), title)
        while title in owners or title in taken:  # a log line can read like anything
            title += f" ({number})"
        owners[title] = number
    return {number: title for title, number in owners.items()}
