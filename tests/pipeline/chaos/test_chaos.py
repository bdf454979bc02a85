import pytest

from tests.pipeline.chaos.faults import run, worker_faults


@pytest.mark.timeout(600)
def test_nothing_is_lost_or_counted_twice_through_every_fault(own_broker, app):
    run(own_broker(), app, worker_faults(kills=2), seed=0, quick=True)
