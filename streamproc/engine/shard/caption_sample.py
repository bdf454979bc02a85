"""A few captions from each cell, from which the merge makes keywords."""

import numpy as np

from streamproc.engine.messages import CAPTION_END, LEAF_SAMPLE
from streamproc.engine.shard.id_index import captions_of
from streamproc.engine.shard.points import NONE, Points
from streamproc.engine.shard.tour import Tour, stop_at
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Ints
from streamproc.kernels.jit import step


def sample_captions(points: Points, tour: Tour, cells: Ints) -> Texts:
    """For each of these cells of a tour, the captions of up to LEAF_SAMPLE members, each with CAPTION_END.

    They are those whose ids have the least hashes, so a sample changes only as far as the members do.
    """
    drawn = np.full((cells.max(initial=0) + 1, LEAF_SAMPLE), NONE, np.int64)
    _draw(points, tour, drawn)
    drawn = drawn[cells]
    slots, lasts = drawn[drawn != NONE] & 0xFFFFFFFF, (drawn != NONE).sum(axis=1).cumsum()
    captions = captions_of(points, slots)
    data = np.insert(captions.data, captions.bounds[1:], CAPTION_END[0])
    return Texts(data, np.append(0, captions.bounds[lasts] + lasts))


@step
def _draw(points: Points, tour: Tour, drawn: Ints) -> None:
    """Fill each cell's row with its members' lowest lots, in order. A lot is a hash above a slot."""
    for turn in range(tour.length):
        slot, cell = stop_at(points, tour, turn)
        if cell == NONE:
            continue
        lot, place = np.int64(points.records[slot]["hash"]) << 32 | slot, LEAF_SAMPLE
        while place > 0 and (drawn[cell, place - 1] == NONE or drawn[cell, place - 1] > lot):
            place -= 1
            if place + 1 < LEAF_SAMPLE:
                drawn[cell, place + 1] = drawn[cell, place]
        if place < LEAF_SAMPLE:
            drawn[cell, place] = lot
