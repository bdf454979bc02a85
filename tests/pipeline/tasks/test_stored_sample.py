import msgspec
import pytest

from streamproc.engine import codec
from streamproc.pipeline.admin.stored_settings import FixedSettings
from tests.pipeline.tasks.stored_sample import CONFIG, Sample, path_of
from tests.pipeline.tasks.support import Wired, blobs


@pytest.mark.parametrize("version", range(1, codec.FORMAT_VERSION + 1))
def test_state_in_each_format_opens_and_goes_on(version):
    sample = msgspec.msgpack.decode(path_of(version).read_bytes(), type=Sample)
    assert codec.decode(sample.settings, FixedSettings) == FixedSettings.of(CONFIG)
    wired = Wired(CONFIG, sample.tables)
    assert sum(task.shard.points for task in wired.shards) == 270
    assert wired.shards[0].progress.positions[0].offset == 330
    clusters = set(wired.merge.coordinator.overview.clusters)
    assert len(clusters) == 3

    wired.feed(blobs(range(300, 330)))
    wired.settle()
    assert sum(task.shard.points for task in wired.shards) == 300
    assert set(wired.merge.coordinator.overview.clusters) == clusters
