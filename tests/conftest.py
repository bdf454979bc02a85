"""Fixtures that every test folder shares: real Apache Kafka, names that keep tests apart on it, and points."""

import ctypes
import gc
import os
import platform
import shutil
import sys
import uuid
from collections import Counter

import numpy as np
import pytest

from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.local.broker import LocalBroker

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
BROKER_FIXTURES = {"broker", "own_broker", "secure"}
# Tests on Kafka mostly wait. They take turns in three lanes of about equal length, each a process with its own shared
# broker, while two more processes begin on the rest. The first lane with a path that fits takes a test.
KAFKA_LANES = {
    "kafka-faults": (
        *("deploy/", "pipeline/chaos/", "pipeline/local/"),
        *(f"pipeline/worker/test_{name}.py" for name in ("brokers", "input", "lost_input", "returns", "themes")),
    ),
    "kafka-workers": ("pipeline/worker/", "pipeline/admin/"),
    "kafka-clients": ("",),
}


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: starts or uses a broker; a broker fixture implies it")
    config.addinivalue_line("markers", "system(*programs): needs programs that pip cannot install; required in CI")
    config.addinivalue_line("markers", "slow: takes seconds of computing")
    config.addinivalue_line("markers", "quick: given to every test that is none of those, on its first seed and driver")
    # Matrix products on several threads would only fight the other processes for their cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A developer's own settings must not point the tests at a real cluster.
    for variable in [name for name in os.environ if name.startswith("STREAMPROC_")]:
        del os.environ[variable]
    # Without saved bytecode, each of the many commands and workers that tests start spends seconds compiling imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    gc.set_threshold(50_000)  # by default each 700 new objects set off a collection
    # glibc would hand each large array back to the system, and fault its pages in again for the next.
    if platform.libc_ver()[0] == "glibc":
        for option, value in (M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 256 << 20):
            ctypes.CDLL(None).mallopt(option, value)


def pytest_collection_finish():
    gc.freeze()  # the imports and the tests themselves, which each full collection would go through


def pytest_itemcollected(item):
    if BROKER_FIXTURES.intersection(item.fixturenames):
        item.add_marker("kafka")
    if is_quick(item):
        item.add_marker("quick")
    item.add_marker(pytest.mark.xdist_group(group_of(item)))


def is_quick(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    is_repeat = params.get("rng") or params.get("draw") in (1, 2) or getattr(params.get("driver"), "is_late", False)
    return not (is_repeat or any(map(item.get_closest_marker, ("kafka", "system", "slow"))))


def group_of(item):
    """Tests of one group run in one process."""
    path = item.nodeid.removeprefix("tests/").split("::")[0]
    if item.get_closest_marker("kafka"):
        return next(lane for lane, paths in KAFKA_LANES.items() if path.startswith(paths))
    if "seeds" in item.fixturenames:  # each run of the simulation's seeds can go to another process
        return f"seeds-{item.callspec.id}"
    # The estimators share kernels that are not compiled beforehand.
    return "methods" if path.startswith("methods/") else path.removesuffix(".py").replace("/", "-")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Groups are handed out in this order: the lanes, those with slow tests, and the rest, each largest first.

    So no core idles at the end while the other is on a long test.
    """
    groups = {item: item.get_closest_marker("xdist_group").args[0] for item in items}
    sizes = Counter(groups.values())
    slow = {groups[item] for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (groups[item] not in KAFKA_LANES, groups[item] not in slow, -sizes[groups[item]]))


def pytest_runtest_setup(item):
    # Workers have sessions to keep alive, and tests that only compute can wait. No lane follows those in a process.
    if hasattr(item.config, "workerinput") and not item.get_closest_marker("kafka") and os.nice(0) < 7:
        os.nice(7)
    missing = [name for marker in item.iter_markers("system") for name in marker.args if not shutil.which(name)]
    if missing:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up(f"not installed: {', '.join(missing)}")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a broker that the whole session shares. Never stop it: use `own_broker` for that."""
    shared = LocalBroker(tmp_path_factory.mktemp("kafka"))
    shared.start()
    yield shared.address
    shared.kill()
    shutil.rmtree(shared.data_dir)


@pytest.fixture(scope="session")
def connection(broker):
    return Connection(broker)


@pytest.fixture
def app():
    """An app name that no other test uses."""
    return f"test-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def own_broker(tmp_path_factory):
    """Call it with LocalBroker's options to get a running broker that the test may stop, kill and start again."""
    brokers = []

    def start(**options):
        brokers.append(LocalBroker(tmp_path_factory.mktemp("kafka"), **options))
        brokers[-1].start()
        return brokers[-1]

    yield start
    for owned in brokers:
        owned.kill()
        shutil.rmtree(owned.data_dir)


@pytest.fixture
def blobs():
    """Three shuffled blobs of 100 points, and which blob each point is from."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(300) % 3
    return np.array([[0, 0], [30, 0], [10, 25]])[truth] + rng.normal(size=(300, 2)), truth
