import pytest

from tests.files.reading import read


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, encoding="utf-8", **options):
        path = tmp_path / "points"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return read(path, **options)

    return read_text
