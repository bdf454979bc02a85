from collections import Counter

import numpy as np
import pytest

from streamproc.engine.settings import Settings
from streamproc.files.plot import draw, save


def picture(vectors, labels, names, **settings):
    return draw(np.array(vectors, float), np.array(labels), Counter(labels), names, Settings(**settings), "a title")


def drawn(figure):
    return {dots.get_label(): np.asarray(dots.get_offsets()) for dots in figure.axes[0].collections}


def test_a_map_has_longitude_across():
    figure = picture([[10, 100], [20, 190]], [4, -1], ["lat", "lon"], metric="haversine")
    assert {name: dots.tolist() for name, dots in drawn(figure).items()} == {
        "4 (1)": [[100, 10]],
        "outliers (1)": [[-170, 20]],
    }
    assert figure.axes[0].get_xlabel() == "lon"


def test_a_far_outlier_neither_squashes_nor_turns_the_projection():
    vectors = np.random.default_rng(0).normal(size=(101, 5))
    vectors[:50, 4] += 30
    vectors[100, 0] = 1e30
    figure = picture(vectors, [1] * 50 + [2] * 50 + [-1], list("abcde"))
    dots = drawn(figure)
    assert abs(dots["1 (50)"][:, 0].mean() - dots["2 (50)"][:, 0].mean()) == pytest.approx(30, abs=1)
    assert "1 far out of view" in figure.axes[0].get_title()


def test_names_are_not_read_as_formulas(tmp_path):
    save(picture([[1], [2]], [0, 0], [r"$\broken{$"]), tmp_path / "plot.SVG")
    assert r"$\broken{$" in (tmp_path / "plot.SVG").read_text()
