"""When a shard sends summaries while it works off a backlog."""

import math

import numpy as np
import pytest

from streamproc.pipeline.tasks.pacing import Pace
from tests.pipeline.tasks.support import Wired, blobs, config_with


def behind(numbers, merged=True, **settings):
    """A shard that sent a summary of 1,000 points at time 0, and has taken these since, with more waiting."""
    wired = Wired(config_with(shards=1, **settings))
    wired.feed(blobs(np.arange(1000)))
    if merged:
        wired.settle()
    (task,) = wired.shards
    task.next_summary(0.0)
    task.backlog_end = math.inf
    wired.feed(blobs(numbers))
    return task


def test_a_shard_that_only_grows_waits_for_the_end_of_the_backlog_or_ten_intervals():
    task = behind(np.arange(950, 3000))
    assert not task.is_summary_due(9.9) and task.is_summary_due(10)
    task.backlog_end = task.progress.next_block
    assert not task.is_summary_due(0.9) and task.is_summary_due(1)


@pytest.mark.parametrize(
    ("first", "how"), [(800, {}), (1000, {"max_points": 2000}), (1000, {"window": 60}), (1000, {"merged": False})]
)
def test_it_does_not_wait_while_points_move_or_leave_or_have_no_model(first, how):
    assert behind(np.arange(first, 3000), **how).is_summary_due(1)


def test_a_summary_of_very_many_cells_is_followed_by_a_longer_wait():
    few, many = (Pace(sent_at=0, chunks=1, points=10**6, cells=cells) for cells in (4000, 100_000))
    assert few.is_due(1, interval=1) and not many.is_due(2, interval=1) and many.is_due(3, interval=1)
