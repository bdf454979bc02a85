"""From clusters to themes with ids and names, and from those to the clusters' records."""

import dataclasses
import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from streamproc.engine.merge import constants
from streamproc.engine.merge.descriptions import Census
from streamproc.engine.merge.identify.cluster_ids import Change
from streamproc.engine.merge.themes.history import Layout, ThemeHistory
from streamproc.engine.merge.themes.partition import partition
from streamproc.engine.merge.themes.theme_ids import match
from streamproc.engine.messages import Cluster
from streamproc.engine.names import checked_name
from streamproc.engine.settings import Settings
from streamproc.kernels.arrays import Floats, Ints, sum_by
from streamproc.kernels.neighbours import nearest_neighbours

FEWEST_CLUSTERS = 9  # fewer can be taken in at a glance, and have no themes
REMEMBERED_SETTINGS = 8
REMEMBERED_THEMES = 64  # that have ended with no name


def find_themes(
    history: ThemeHistory,
    clusters: Sequence[int],
    sizes: Floats,
    means: Floats,
    settings: Settings,
    changes: Sequence[Change] = (),
) -> ThemeHistory:
    """The history with these clusters' themes as its current layout.

    `means` are in the inner space, and `changes` lead from the last clusters to these.
    """
    if len(clusters) < FEWEST_CLUSTERS and not history.layouts:
        return history
    key = _key(settings)
    past, next_id, live = history.under(key), history.next_id, {}
    if count := _theme_count(len(clusters), settings.n_themes, len(past.live)):
        order = np.argsort(clusters)
        ids, sizes = np.array(clusters, np.int64)[order], sizes[order]
        before = _themes_before(ids, past, changes)
        parts = partition(ids, sizes, means[order], before, count, settings.metric == "cosine")
        themes = match(parts, ids, sizes, past, history.names)
        for part in np.argsort(-sum_by(parts, sizes), kind="stable").tolist():
            if part not in themes:
                themes[part], next_id = next_id, next_id + 1
            live[themes[part]] = ids[parts == part]

    ended = {theme: members for theme, members in (past.ended | past.live).items() if theme not in live}
    for theme in [theme for theme in ended if theme not in history.names][:-REMEMBERED_THEMES]:
        del ended[theme]
    others = [pair for pair in history.layouts.items() if pair[0] != key][1 - REMEMBERED_SETTINGS :]
    return ThemeHistory(next_id, history.names, dict(others) | {key: Layout(live, ended)})


def follow_themes(history: ThemeHistory, census: Census, changes: Sequence[Change]) -> ThemeHistory:
    """The same after a merge of some clusters, which leaves each in its theme. `census` has all.

    A new one joins the theme of the cluster that it split from, or else that of the nearest.
    """
    if not changes or not history.current.live:
        return history
    key, layout = next(reversed(history.layouts.items()))
    sources = {cluster: parents for kind, cluster, parents in changes if kind not in ("died", "merged")}
    is_new, means = np.isin(census.ids, list(sources)), census.moments.means
    born, guides = census.ids[is_new], []
    if sources:
        nearest = census.ids[~is_new][nearest_neighbours(means[is_new], means[~is_new], 1)[0][:, 0]].tolist()
        guides = [(sources[cluster] or [near])[0] for cluster, near in zip(born.tolist(), nearest, strict=True)]
    involved = [at for _, cluster, parents in changes for at in (cluster, *parents)]
    homes, live, ended = _homes(layout.live, involved + guides), dict(layout.live), dict(layout.ended)
    joined = np.array([homes.get(guide, next(iter(live))) for guide in guides], np.int64)
    gone = np.array(involved)[~np.isin(involved, census.ids)]
    for theme in sorted({*homes.values(), *joined.tolist()}):
        live[theme] = np.union1d(np.setdiff1d(live[theme], gone), born[joined == theme])
        if not len(live[theme]):
            del live[theme]
            ended[theme] = layout.live[theme]
    return replace(history, layouts=history.layouts | {key: Layout(live, ended)})


def renamed(history: ThemeHistory, theme: int, name: str | None) -> ThemeHistory:
    """Raises KeyError if the theme is not live, and ValueError for a bad name."""
    if theme not in history.current.live:
        raise KeyError(f"no live theme has the id {theme!r}")
    names = history.names | {int(theme): checked_name(name)}
    return replace(history, names={each: text for each, text in names.items() if text is not None})


def with_themes(clusters: Mapping[int, Cluster], history: ThemeHistory) -> dict[int, Cluster]:
    """The records with their themes' ids and names."""
    homes, records = _homes(history.current.live, clusters), dict(clusters)
    for cluster, record in clusters.items():
        theme = homes.get(cluster)
        name = None if theme is None else history.names.get(theme)
        if (record.theme, record.theme_name) != (theme, name):
            records[cluster] = replace(record, theme=theme, theme_name=name)
    return records


def _key(settings: Settings) -> str:
    """A digest of the settings, but for those in which an app may differ from the model that it was started from."""
    shaping = dataclasses.replace(settings, shards=1, max_leaves=None, recent=Settings.recent)
    return hashlib.blake2b(repr(shaping).encode(), digest_size=8).hexdigest()


def _theme_count(clusters: int, wanted: int | None, held: int) -> int:
    """About the root of the clusters. The number `held` so far changes only as far as it must, as that moves points."""
    if clusters < FEWEST_CLUSTERS:
        return 0
    if wanted is not None:
        return min(wanted, clusters)
    root = math.sqrt(clusters)
    return (
        min(max(held, math.ceil(root / constants.THEME_LEEWAY)), math.floor(root * constants.THEME_LEEWAY))
        if held
        else round(root)
    )


def _themes_before(ids: Ints, past: Layout, changes: Sequence[Change]) -> Ints:
    """The theme that each cluster was last in, or else the one that it split off in; or -1."""
    homes = _homes(past.ended | past.live, [*ids.tolist(), *(at for change in changes for at in change.parents)])
    inherited = {change.cluster: homes.get(change.parents[0], -1) for change in changes if change.type == "split"}
    return np.array([homes.get(cluster, inherited.get(cluster, -1)) for cluster in ids.tolist()], np.int64)


def _homes(themes: Mapping[int, Ints], clusters: Iterable[int]) -> dict[int, int]:
    """The theme of each of these clusters that is in one. Of two, the later counts."""
    if not themes:
        return {}
    members, homes = np.concatenate(list(themes.values())), np.repeat(list(themes), list(map(len, themes.values())))
    rows = np.isin(members, list(clusters))
    return dict(zip(members[rows].tolist(), homes[rows].tolist(), strict=True))
