import pytest

from streamproc.pipeline.worker.memory import default_budget


@pytest.mark.parametrize("megabytes", [450, 512, 1024, 1600, 4096, 100_000])
def test_the_default_budget_fits_its_container(megabytes):
    budget = default_budget(megabytes * 10**6) / 1e6
    assert 400 + 1.5 * budget <= megabytes
    assert budget >= min(megabytes / 2, 0.6 * (megabytes - 400))


def test_a_container_that_is_too_small_for_any_budget_still_gets_one():
    assert default_budget(256 * 10**6) > 0
