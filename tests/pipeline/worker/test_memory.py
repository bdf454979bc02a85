import pytest

from streamproc.engine.settings import Settings
from streamproc.pipeline.worker.memory import MemoryBudget, PauseLog, default_budget, why_paused


@pytest.mark.parametrize("megabytes", [450, 512, 1024, 1600, 4096, 100_000])
def test_the_default_budget_fits_its_container(megabytes):
    budget = default_budget(megabytes * 10**6) / 1e6
    assert 400 + 1.5 * budget <= megabytes
    assert budget >= min(megabytes / 2, 0.6 * (megabytes - 400))


def test_a_container_that_is_too_small_for_any_budget_still_gets_one():
    assert default_budget(256 * 10**6) > 0


@pytest.mark.parametrize(
    ("settings", "shards", "advice"),
    [
        (Settings(), 2, "Raise --max-memory, add workers, or expire points with --window or --max-points"),
        (Settings(window=5), 1, "Raise --max-memory, or shorten --window"),
        (Settings(max_points=9), 1, "Raise --max-memory, or lower --max-points"),
    ],
)
def test_the_advice_fits_what_is_set(settings, shards, advice):
    assert why_paused(MemoryBudget(100), settings, shards).endswith(f". {advice}")


def test_a_worker_that_pauses_in_turns_says_so_once_a_minute(caplog):
    memory = MemoryBudget(100)
    pauses = PauseLog(memory)
    for second in range(100):
        memory.used = 100 if second % 2 else 50
        pauses.note(Settings(), 1, second)
    assert caplog.text.count("Input is paused") == caplog.text.count("80%") == 2
