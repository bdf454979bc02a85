"""Fixtures that every test folder shares: real Apache Kafka, names that keep tests apart on it, and points."""

import os
import shutil
import sys
import uuid

import numpy as np
import pytest

from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.local.broker import LocalBroker

BROKER_FIXTURES = {"broker", "own_broker", "secure"}


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: starts or uses a broker; a broker fixture implies it")
    config.addinivalue_line("markers", "system(*programs): needs programs that pip cannot install; required in CI")
    # Matrix products on several threads would only fight the other process for its core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A developer's own settings must not point the tests at a real cluster.
    for variable in [name for name in os.environ if name.startswith("STREAMPROC_")]:
        del os.environ[variable]
    # Without saved bytecode, each of the many commands and workers that tests start spends seconds compiling imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_itemcollected(item):
    if BROKER_FIXTURES.intersection(item.fixturenames):
        item.add_marker("kafka")
    # These mostly wait, and share brokers and workers, so they take turns in one process while another runs the rest.
    group = "kafka" if item.get_closest_marker("kafka") else item.path.stem
    item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup(item):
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
