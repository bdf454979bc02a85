"""From the leaves' captions to the keywords and titles in the clusters' records."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamproc.engine.merge import constants
from streamproc.engine.merge.identify.present import Present
from streamproc.engine.merge.keywords.columns import column_profiles
from streamproc.engine.merge.keywords.ranking import Profile, keyword_titles, mean_profile, rank, unique_titles
from streamproc.engine.merge.keywords.samples import fair_samples, varied_samples
from streamproc.engine.merge.keywords.templates import is_blank, template
from streamproc.engine.merge.keywords.words import shares, words
from streamproc.engine.merge.norms import Norms
from streamproc.engine.messages import OUTLIER, Cluster
from streamproc.kernels.arrays import Int32s


def with_keywords(
    clusters: dict[int, Cluster], before: Mapping[int, Cluster], present: Present, labels: Int32s
) -> dict[int, Cluster]:
    """The records with their own keywords and titles, and their themes'. `labels` has each leaf's cluster.

    All the records from `before` keep both steady. Plain vectors give neither. A merge of some clusters describes only
    those that have changed, against the words of the last full one, and leaves the themes' words as they are.
    """
    leaves, settings, norms = present.leaves, present.settings, present.norms
    if not leaves.captions.data.size and settings.schema is None:
        return clusters
    kept = {} if present.is_open is None else {at: each for at, each in clusters.items() if each is before.get(at)}
    clusters = {cluster: record for cluster, record in clusters.items() if cluster not in kept}
    olds = {cluster: before[cluster] for cluster in clusters if cluster in before}
    labels = np.where(np.isin(labels, list(kept)), OUTLIER, labels) if kept else labels
    samples = fair_samples(leaves, labels)
    if settings.schema is not None:
        profiles, least_share = column_profiles(settings.schema, leaves, labels, samples, norms), constants.MOST_MEMBERS
    else:
        profiles, least_share = {each: shares(list(map(words, samples.get(each, [])))) for each in clusters}, 0.0
    usual = _usual_profile(profiles, norms)
    keywords = rank(profiles, usual, {cluster: record.keywords for cluster, record in olds.items()}, least_share)
    if settings.embedder == "log":
        shapes = {cluster: template(lines) for cluster, lines in varied_samples(leaves, labels).items()}
        # Lines that a user has merged may have no word in common.
        wishes = {at: [*keyword_titles(keywords[at]) * is_blank(shape), shape] for at, shape in shapes.items()}
    else:
        wishes = {cluster: keyword_titles(terms) for cluster, terms in keywords.items()}
    visited = {*present.clusters.tolist(), *clusters} - kept.keys()
    taken = () if present.is_open is None else {each.title for at, each in before.items() if at not in visited}
    titles = unique_titles(wishes, {cluster: record.title for cluster, record in olds.items()}, "cluster", taken)
    about_themes = norms.of("themes", partial(_describe_themes, clusters, before, profiles, least_share))

    records = {}
    for cluster, record in clusters.items():
        terms, title = about_themes.get(record.theme, ([], None))
        records[cluster] = replace(
            record, keywords=keywords[cluster], title=titles[cluster], theme_keywords=terms, theme_title=title
        )
    return records | kept


def _usual_profile(profiles: Mapping[int, Profile], norms: Norms) -> Profile:
    """The mean of all clusters, for the terms that these have."""
    own = mean_profile(profiles.values(), norms.of("profiles", lambda: len(profiles)))
    usual = norms.of("terms", lambda: own)
    return own if usual is own else {term: max(share, usual.get(term, 0.0)) for term, share in own.items()}


def _describe_themes(
    clusters: Mapping[int, Cluster], before: Mapping[int, Cluster], profiles: Mapping[int, Profile], least_share: float
) -> dict[int | None, tuple[list[str], str]]:
    """Each theme's keywords and title. Its clusters count by the root of their size, as they do in finding it."""
    members: dict[int, dict[int, float]] = defaultdict(dict)
    for cluster, record in clusters.items():
        if record.theme is not None:
            members[record.theme][cluster] = math.sqrt(record.size)
    mixed = {theme: _mixed(weights, profiles) for theme, weights in members.items()}
    olds = {record.theme: record for record in before.values() if record.theme is not None}
    usual = mean_profile(mixed.values(), len(mixed))
    keywords = rank(mixed, usual, {theme: record.theme_keywords for theme, record in olds.items()}, least_share)
    wishes = {theme: keyword_titles(terms) for theme, terms in keywords.items()}
    titles = unique_titles(wishes, {theme: record.theme_title for theme, record in olds.items()}, "theme")
    return {theme: (keywords[theme], titles[theme]) for theme in members}


def _mixed(weights: Mapping[int, float], profiles: Mapping[int, Profile]) -> Profile:
    mixed: Profile = defaultdict(float)
    total = sum(weights.values())
    for cluster, weight in weights.items():
        for term, share in profiles[cluster].items():
            mixed[term] += share * weight / total
    return mixed
