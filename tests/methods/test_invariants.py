"""What every published method promises, with its defaults."""

import inspect
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamproc import StreamClusterer, methods

MAKERS = {name: getattr(methods, name) for name in methods.__all__ if name != "ConvergenceWarning"}
MAKERS["CURE"] = partial(methods.CURE, n_clusters=3)  # it has no rule for finding the number

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=MAKERS)
def model(request):
    return MAKERS[request.param]()


def test_finds_plain_blobs(model, blobs):
    points, truth = blobs
    assert model.fit(points) is model
    assert model.labels_.dtype == np.int64
    sizes = np.bincount(model.labels_ + 1)[1:]
    assert sizes.all()
    assert (sizes > 5).sum() == 3
    assert adjusted_rand_score(truth, model.labels_) > 0.9


def test_finds_blobs_in_many_dimensions(model):
    truth = np.arange(240) % 3
    points = np.random.default_rng(1).normal(size=(240, 40)) + 40 * np.eye(40)[truth]
    assert adjusted_rand_score(truth, model.fit_predict(points)) > 0.9


def test_a_second_fit_forgets_the_first(model, blobs):
    expected = clone(model).fit_predict(blobs[0])
    model.fit(np.random.default_rng(1).normal(size=(30, 5)))
    assert model.fit_predict(blobs[0]).tolist() == expected.tolist()


def test_fit_changes_neither_input_nor_parameters(model, blobs):
    points, params = blobs[0].copy(), model.get_params()
    model.fit(points)
    assert (points == blobs[0]).all()
    assert model.get_params() == params


def test_works_in_a_pipeline(model, blobs):
    labels = make_pipeline(StandardScaler(), model).fit_predict(blobs[0])
    assert adjusted_rand_score(blobs[1], labels) > 0.9
    assert is_clusterer(model)


def test_any_array_like_gives_the_same_labels(model, blobs):
    points = (blobs[0] * 100).round()
    frozen = points.copy()
    frozen.flags.writeable = False
    expected = model.fit_predict(points).tolist()
    for form in points.tolist(), points.astype(np.int32), points.astype(np.float32), np.asfortranarray(points), frozen:
        assert model.fit_predict(form).tolist() == expected


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_unit_and_origin_do_not_matter(model, blobs, factor, shift):
    expected = model.fit_predict(blobs[0])
    assert adjusted_rand_score(expected, model.fit_predict(blobs[0] * factor + shift)) > 0.99


@pytest.mark.parametrize("far", [1e6, 1e30])
def test_a_far_point_joins_no_blob(model, blobs, far):
    labels = model.fit_predict(np.vstack([blobs[0], [far, far]]))
    assert adjusted_rand_score(blobs[1], labels[:-1]) > 0.9
    assert labels[-1] == -1 or labels[-1] not in labels[:-1]


def test_equal_points_share_a_cluster(model):
    assert set(model.fit_predict(np.full((200, 3), 0.1))) == {0}
    spots = np.arange(300) % 3
    assert adjusted_rand_score(spots, model.fit_predict(np.eye(3)[spots])) == 1


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_points_each_get_a_label(model, count):
    labels = model.fit_predict(np.arange(count)[:, None])
    assert len(labels) == count
    assert -1 <= labels.min() <= labels.max() < count


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([[0, 1], [np.nan, 2]], "row 1"),
        ([[np.inf, 1]], "row 0"),
        ([1, 2, 3], "one row a point"),
        ([[1, 2], [3]], "equal length"),
        ([["a", "b"]], "real numbers"),
        ([[1j]], "real numbers"),
        (np.empty((0, 2)), "0 rows"),
    ],
)
def test_bad_input_names_its_cause(model, points, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(points)


def test_a_bad_parameter_is_named(model, blobs):
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"{name} must be"):
            clone(model).set_params(**{name: "many"}).fit(blobs[0])
    with pytest.raises(ValueError, match="no parameter 'colour'"):
        model.set_params(colour=1)


EVERY_CLASS = MAKERS | {"StreamClusterer": StreamClusterer}
TAKING_MORE_ROWS = [
    (name, call)
    for name, make in EVERY_CLASS.items()
    for call in ("predict", "query", "insert", "partial_fit")
    if hasattr(make, call)
]


@pytest.mark.parametrize("name", EVERY_CLASS)
def test_scikit_learns_own_checks_pass(name):
    model = EVERY_CLASS[name]()
    excused = {"check_dtype_object": "wants TypeError for a dict in X; all bad input raises ValueError here"}
    if name == "StreamClusterer":
        excused["check_do_not_raise_errors_in_init_or_set_params"] = "a bad setting fails at once, as on a worker"
    elif "sample_weight" in inspect.signature(model.fit).parameters:
        excused["check_sample_weight_equivalence_on_dense_data"] = "uses weights of 0; a row stands for some points"
    with warnings.catch_warnings(action="ignore"):  # that the class has no BaseEstimator, and of skipped checks
        results = check_estimator(model, on_fail=None)
    assert {each["check_name"] for each in results if each["status"] == "failed"} == excused.keys()


@pytest.mark.parametrize(("name", "call"), TAKING_MORE_ROWS)
def test_columns_count_by_name(name, call, blobs):
    frame = pd.DataFrame(blobs[0], columns=["temp", "humidity"])
    outcomes = []
    for more in frame[:50], frame[["humidity", "temp"]][:50], blobs[0][:50]:
        model = EVERY_CLASS[name]().fit(frame)
        result = getattr(model, call)(more)
        outcomes.append(getattr(result, "labels_", result).tolist())
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert list(model.feature_names_in_) == ["temp", "humidity"]
    with pytest.raises(ValueError, match="columns 'wind', 'temp', but the model has 'humidity', 'temp'"):
        getattr(model, call)(frame.rename(columns={"humidity": "wind"}))
    assert not hasattr(model.fit(blobs[0]), "feature_names_in_")


@pytest.mark.parametrize(("name", "call"), [each for each in TAKING_MORE_ROWS if each[1] != "partial_fit"])
def test_use_before_fit_is_refused(name, call):
    with pytest.raises(NotFittedError):
        getattr(EVERY_CLASS[name](), call)([[0, 0]])


def test_a_failed_fit_changes_nothing(model, blobs):
    before = dict(vars(model.fit(pd.DataFrame(blobs[0], columns=["a", "b"]))))
    weighted = "sample_weight" in inspect.signature(model.fit).parameters
    with pytest.raises(ValueError, match="sample_weight" if weighted else "row 0"):
        model.fit(np.eye(3), sample_weight=[1]) if weighted else model.fit([[np.nan] * 3])
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


@pytest.mark.parametrize("call", ["insert", "update"])
def test_a_similarity_that_fails_midway_changes_nothing(blobs, call):
    def similarity(rows, others):
        if rows.max() > 1e6:
            raise OverflowError
        return -((rows[:, None] - others) ** 2).sum(axis=2)

    model = methods.AffinityPropagation(similarity=similarity).fit(blobs[0][::5])

    def state():
        return model.labels_.tolist(), model.exemplars_.tolist(), model.query(blobs[0], 3).tolist()

    before = state()
    with pytest.raises(OverflowError):
        model.insert([[1e9, 0]]) if call == "insert" else model.update(model.exemplars_[:1], [[1e9, 0]])
    assert state() == before


def test_methods_load_lazily_and_without_scikit_learn():
    code = (
        "import sys, streamproc.methods; assert 'scipy' not in sys.modules;"
        "from streamproc.methods import *; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
