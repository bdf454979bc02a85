"""The default merge's kernels against plain references."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from streamproc.engine.merge import constants, empty_space
from streamproc.engine.merge.cells import Cells
from streamproc.engine.merge.cut import levels, scores
from streamproc.engine.merge.dimension import dimension_between
from streamproc.engine.merge.graph import kernel_points, link
from streamproc.engine.merge.join_tree.communities import find_communities, vote
from streamproc.engine.merge.join_tree.joining import Joins, join_below
from streamproc.engine.merge.join_tree.tree import JoinTree
from streamproc.engine.merge.join_tree.valleys import Landscape, valley_depth
from streamproc.engine.merge.micro_clusters import gather
from streamproc.engine.merge.norms import Norms
from streamproc.kernels.arrays import renumber
from streamproc.kernels.components import components
from tests.engine.streams import mixture


def graph_of(means):
    ones, zeros = np.ones(len(means)), np.zeros(len(means))
    cells = Cells(weights=ones, means=means, variances=0 * means, dimensions=zeros, copies=zeros)
    return link(gather(cells, np.arange(len(means)), Norms()))


@pytest.fixture
def graph(rng):
    return graph_of(mixture(rng, [(0, 0), (5, 0), (0, 6)], 300)[0])


def dense_links(graph):
    directed = np.zeros((len(graph.micros),) * 2)
    np.put_along_axis(directed, graph.micros.neighbours, graph.shares * graph.micros.weights[:, None], 1)
    return (directed + directed.T) / 2


def test_links_are_the_mean_of_both_directions(graph):
    starts, ends, weights = graph.links
    rows, columns = np.nonzero(expected := dense_links(graph))
    assert np.array_equal(np.repeat(np.arange(len(expected)), np.diff(starts)), rows)
    assert np.array_equal(ends, columns)
    assert weights == pytest.approx(expected[rows, columns])


def test_a_kernel_holds_its_points_and_falls_evenly_with_the_squared_distance(rng):
    graph = graph_of(rng.uniform(size=(500, 2)))
    usual = np.flatnonzero(empty_space.horizons(graph.micros) == np.inf)
    assert len(usual) > 490 and graph.masses[usual] == pytest.approx(kernel_points(graph.micros))
    for distances, shares in zip(graph.micros.distances[:, 1:], graph.shares[:, 1:], strict=True):
        assert np.corrcoef(distances[shares > 0], shares[shares > 0])[0, 1] == pytest.approx(-1)
        assert distances[shares > 0].max() <= distances[shares == 0].min(initial=np.inf)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_the_dimension_of_an_even_cloud_is_found(rng, dimensions):
    lengths = np.sort(cdist(rng.uniform(0.3, 0.7, (400, dimensions)), rng.random((20_000, dimensions))) ** 2)[:, :32]
    assert dimension_between(lengths, np.ones(lengths.shape), 7, 31) == pytest.approx(dimensions, rel=0.1)


def code_length(links, communities):
    members = np.eye(communities.max() + 1)[communities]
    between = members.T @ links @ members
    volumes, exits = between.sum(axis=1), between.sum(axis=1) - between.diagonal()

    def entropy(weights):
        return np.sum(weights * np.log(np.maximum(weights, 1e-300)))

    return entropy(exits.sum()) - 2 * entropy(exits) + entropy(exits + volumes)


def test_no_single_move_shortens_the_map_equation(graph):
    links, communities = dense_links(graph), find_communities(graph.links)
    found = code_length(links, communities)
    assert found < code_length(links, np.arange(len(links)))
    for site in range(0, len(links), 7):
        for other in set(communities[links[site] > 0]):
            assert code_length(links, np.where(np.arange(len(links)) == site, other, communities)) > found - 1e-6


def test_a_vote_follows_the_links(graph, rng):
    groups, favoured = rng.integers(4, size=(2, len(graph.micros)))
    votes = dense_links(graph) @ np.eye(4)[groups] * (1 + np.eye(4)[favoured])
    assert (vote(graph.links, groups, favoured, 2.0) == votes.argmax(axis=1)).all()


def depths(graph, groups):
    landscape = Landscape(graph)
    charted, borders = landscape.chart(groups)
    found = [valley_depth(charted, borders, each, landscape.rules) for each in range(len(borders.links))]
    return np.array(found), borders.ends


def test_joining_step_by_step_equals_charting_afresh(graph):
    communities = groups = graph.communities
    landscape = Landscape(graph)
    joins = join_below(*landscape.chart(communities), landscape.rules, np.inf)
    assert groups.max() > 8
    for made in range(1, communities.max() - 1):
        found, ends = depths(graph, groups)
        first, second = ends[np.argmin(found[:, 0])]
        groups = renumber(np.where(groups == second, first, groups))
        assert joins.depths[made - 1] == pytest.approx(found[np.argmin(found[:, 0])] @ [1, -1])
        assert (renumber(components(communities.max() + 1, *joins.ends[:made].T)[communities]) == groups).all()


def test_a_valley_deepens_as_two_blobs_part(rng):
    offsets, sides, found = rng.normal(size=(2000, 2)), np.arange(2000) % 2, []
    for distance in 0, 3, 4, 5:
        graph = graph_of(offsets + np.c_[distance * (sides - 0.5), np.zeros(2000)])
        found.append(depths(graph, (graph.micros.means[:, 0] > 0).astype(int))[0][0] @ [1, -1])
    assert found == sorted(found) and found[0] < 0 < 1 < found[-1]


@pytest.mark.parametrize("level", [-0.5, 0.0, 1.0])
def test_a_level_of_the_tree_is_what_the_shallower_joins_link(graph, level):
    joins, sizes = JoinTree(graph).joins, np.bincount(graph.communities).astype(float)
    expected = renumber(components(len(sizes), *joins.ends[joins.depths < level].T))
    assert (levels.below(joins, sizes, level, 1) == expected).all()


def test_a_count_is_reached_by_the_cheapest_join_each_time(rng):
    joins, sizes = Joins(rng.integers(30, size=(90, 2)), rng.normal(size=90)), rng.integers(1, 50, 30).astype(float)
    groups = np.arange(30)
    while len(set(groups)) > 4:
        sides = groups[joins.ends]
        smaller = np.minimum(np.bincount(groups, sizes)[sides].min(axis=1) * 4 / sizes.sum(), 1)
        first, second = sides[np.where(sides[:, 0] == sides[:, 1], np.inf, joins.depths + np.log(smaller)).argmin()]
        groups[groups == second] = first
    assert (levels.down_to(joins, sizes, 4) == renumber(groups)).all()


def test_remoteness_is_close_to_the_mean_distance_to_the_nearest_share_of_all_points(rng):
    points = np.r_[rng.normal(size=(1900, 6)), rng.normal(4, 0.3, (100, 6))]
    exact = np.sort(cdist(points, points, "sqeuclidean"))[:, : int(constants.WIDE_SHARE * 2000)].mean(axis=1)
    found = scores._distances_to_measure(graph_of(points).micros)
    assert np.corrcoef(found, exact)[0, 1] > 0.99 and found[-100:] == pytest.approx(exact[-100:], rel=0.25)
