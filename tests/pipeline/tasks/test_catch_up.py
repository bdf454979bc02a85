"""The warm-up of an app ends once its backlog is labelled and merged."""

from streamproc.pipeline.tasks.catch_up import CatchUp, Progress
from streamproc.pipeline.tasks.merge import MergeTask
from tests.pipeline.tasks.support import Wired, blobs, config_with


def verdicts(*looks):
    """Each look is a time, the input's end, and how far it is labelled."""
    catch_up = CatchUp()
    return [
        catch_up.note(Progress({0: range(end)}, {0: done}, {}), now) or catch_up.blocks is not None
        for now, end, done in looks
    ]


def test_a_backlog_must_be_worked_off_but_a_live_stream_need_not_pause():
    assert verdicts((0, 900, 100), (1, 900, 800), (2, 900, 900)) == [False, False, True]
    assert verdicts((0, 900, 100), (60, 1000, 950), (61, 1010, 1005)) == [False, False, True]
    assert verdicts((0, 100, 50), (1, 500, 450), (2, 900, 850), (3, 950, 900)) == [False, False, False, True]


def test_the_backlog_of_a_live_stream_ends_where_it_was_first_caught_up():
    catch_up = CatchUp()
    for second in range(10):
        end = 1000 + 10 * second
        catch_up.note(Progress({0: range(end)}, {0: end - 5}, {0: second}), second)
    assert catch_up.blocks == {0: 1}


def test_the_warm_up_ends_without_further_input_and_that_is_stored():
    wired = Wired(config_with(shards=2))
    for numbers in range(300), range(300, 600):
        wired.feed(blobs(numbers))
        wired.settle()
    ends = {task.index: task.progress.next_block for task in wired.shards}
    wired.merge.catch_up.note(Progress({}, {}, {**ends, 1: ends[1] + 1}), 0)
    wired.turn()
    assert wired.merge.coordinator.warming_up
    wired.merge.catch_up.note(Progress({}, {}, ends), 0)
    wired.turn()
    assert not MergeTask(wired.config, wired.tables[wired.config.topics.merge_state]).coordinator.warming_up
    assert not wired.merge.due(wired.now + 1000)


def test_an_idle_shard_counts_recent_points_by_the_whole_streams_time():
    wired, late = Wired(config_with(shards=4)), blobs([300])
    late.times[:] = 5000
    for batch, recent in (blobs(range(300)), 290), (late, 1):
        wired.feed(batch)
        wired.settle()
        assert (
            recent
            <= sum(record.recent for record in wired.merge.coordinator.overview.clusters.values())
            <= recent * 1.04
        )
