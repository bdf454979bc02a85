import numpy as np
import pytest
from matplotlib.path import Path

from streamproc.pictures.land import central_longitude, coastlines


def test_land_is_where_it_belongs_also_at_the_date_line_and_the_pole():
    shores = list(map(Path, coastlines()))
    on_land = {"Paris": (2.3, 48.9), "Chukotka": (-175, 67), "Antarctica": (40, -85)}
    at_sea = {"Atlantic": (-30, 30), "Norwegian Sea": (0, 67), "Indian Ocean": (80, -16.5)}
    assert on_land.keys() == {
        name
        for name, (x, y) in (on_land | at_sea).items()
        if any(shore.contains_points([(x - 360, y), (x, y), (x + 360, y)]).any() for shore in shores)
    }


@pytest.mark.parametrize(
    ("longitudes", "centre"),
    [
        ([10], 10),
        ([170, -160], -175),
        ([350, 20], 5),
        (range(5, 360, 40), 0),
        ([*range(5, 360, 40), 178, 179, -179], 155),
    ],
)
def test_a_map_is_centred_on_its_points(longitudes, centre):
    assert central_longitude(np.array(longitudes, float)) == pytest.approx(centre)
