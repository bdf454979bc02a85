import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from streamproc.kernels.arrays import renumber
from streamproc.methods import FuzzyClustering
from streamproc.methods.fuzzy.similarities import SIMILARITIES, similarity_to

SCALE = 3.0


def matrix(name, points):
    return np.array([similarity_to(name, point, points, SCALE) for point in points])


def closure_cut(similarities, threshold):
    closure = np.maximum(similarities, np.eye(len(similarities)))
    while (closure != (squared := np.minimum(closure[:, :, None], closure[None]).max(axis=1))).any():
        closure = squared
    return renumber((closure >= threshold).argmax(axis=1)).tolist()


def spanning_tree_cut(similarities, threshold):
    edges = minimum_spanning_tree(2 - similarities).toarray() > 0
    return renumber(connected_components(edges & (similarities >= threshold), directed=False)[1]).tolist()


def classes(labels):
    return {frozenset(np.flatnonzero(labels == label) + 1) for label in labels}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dot", 4 / 9),
        ("cosine", 0.8),
        ("distance", 1 - math.sqrt(2) / 3),
        ("exponential", math.exp(-0.75 / 9)),
        ("absolute_exponent", math.exp(-2 / 3)),
        ("absolute_reciprocal", 3 / 5),
    ],
)
def test_each_similarity_by_hand(name, expected):
    assert matrix(name, np.array([[1.0, 2.0], [2.0, 1.0]]))[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize("name", [*SIMILARITIES, "precomputed"])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), dimensions=st.integers(2, 10), share=st.floats(0.8, 1))
def test_equals_both_cuts_after_any_inserts_and_deletes(name, seed, dimensions, share):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(30, dimensions))
    similarities = matrix("distance" if name == "precomputed" else name, points)
    # One of the similarities itself, so that "at least" is tested.
    threshold = np.quantile(similarities[np.triu_indices(30, 1)], share, method="lower")
    model, live = FuzzyClustering(threshold, name, SCALE), np.arange(0)
    for batch in np.split(rng.permutation(30), [1, 12, 13, 25]):
        live = np.append(live, batch)
        model.partial_fit(similarities[np.ix_(batch, live)] if name == "precomputed" else points[batch])
        gone = rng.choice(len(live), len(live) // 5, replace=False)
        for rows in gone[:0], gone:
            model.delete(rows)
            live = np.delete(live, rows)
            left = similarities[np.ix_(live, live)]
            assert model.labels_.tolist() == closure_cut(left, threshold) == spanning_tree_cut(left, threshold)


@pytest.mark.parametrize("name", SIMILARITIES)
def test_defaults_do_not_depend_on_order(name, blobs):
    points, order = blobs[0], np.random.default_rng(1).permutation(300)
    labels = FuzzyClustering(similarity=name).fit_predict(points)
    assert FuzzyClustering(similarity=name).fit_predict(points[order]).tolist() == renumber(labels[order]).tolist()


def test_the_worked_example():
    similarities = np.where(np.eye(15), 1, 0.3)
    before = [(1, 4), (2, 3), (3, 5), (5, 9), (6, 7), (7, 8), (8, 10)]
    for one, other in [*before, (12, 2), (13, 11), (14, 1), (14, 6), (15, 10)]:
        similarities[one - 1, other - 1] = similarities[other - 1, one - 1] = 0.8
    model = FuzzyClustering(0.8, "precomputed").fit(similarities[:10, :10])
    steps = [
        [{1, 4}, {2, 3, 5, 9}, {6, 7, 8, 10}, {11}],
        [{1, 4}, {2, 3, 5, 9, 12}, {6, 7, 8, 10}, {11}],
        [{1, 4}, {2, 3, 5, 9, 12}, {6, 7, 8, 10}, {11, 13}],
        [{1, 4, 6, 7, 8, 10, 14}, {2, 3, 5, 9, 12}, {11, 13}],
        [{1, 4, 6, 7, 8, 10, 14, 15}, {2, 3, 5, 9, 12}, {11, 13}],
    ]
    for row, expected in enumerate(steps, 10):
        model.partial_fit(similarities[row : row + 1, : row + 1])
        assert classes(model.labels_) == set(map(frozenset, expected))


def test_deleting_a_bridge_splits_its_class():
    model = FuzzyClustering(0.5, scale=2).fit([[0], [1], [2]])
    assert model.labels_.tolist() == [0, 0, 0]
    assert model.delete([1]).labels_.tolist() == [0, 1]
    assert model.delete([0, 1]).partial_fit([[5]]).labels_.tolist() == [0]


@pytest.mark.parametrize(
    ("similarity", "rows", "cause"),
    [
        ("cosine", [[1, 1], [0, 0]], "row 1 of X is a zero vector"),
        ("precomputed", [[1, 0.2], [0.9, 1]], "symmetric"),
        ("precomputed", [[1, 2], [2, 1]], "from 0 to 1"),
        ("precomputed", [[1, 0, 0]], "need 1 columns"),
    ],
)
def test_unusable_rows_are_refused(similarity, rows, cause):
    with pytest.raises(ValueError, match=cause):
        FuzzyClustering(0.5, similarity).fit(rows)


@pytest.mark.parametrize("rows", [[3], [-1], [0, 0], [0.5]])
def test_a_bad_delete_changes_nothing(rows):
    model = FuzzyClustering(0.5, scale=2).fit([[0], [1], [9]])
    with pytest.raises(ValueError, match="distinct whole numbers from 0 to 2"):
        model.delete(rows)
    assert model.labels_.tolist() == [0, 0, 1]
