import pytest

from tests.pipeline.worker.running import Running


@pytest.fixture
def service(broker, app):
    """An app on the shared broker, with no worker yet."""
    with Running(broker, app) as running:
        yield running
