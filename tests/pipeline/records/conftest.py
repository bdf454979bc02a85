import pytest

from tests.pipeline.records.mock_registry import MockRegistry


@pytest.fixture
def server():
    with MockRegistry() as mock:
        yield mock
