import msgspec

from streamproc.engine import codec
from streamproc.pipeline.admin.stored_settings import FixedSettings
from tests.pipeline.tasks.stored_sample import CONFIG, Sample, path_of
from tests.pipeline.tasks.support import Wired, blobs


def test_state_in_format_1_opens_and_goes_on():
    sample = msgspec.msgpack.decode(path_of(1).read_bytes(), type=Sample)
    assert codec.decode(sample.settings, FixedSettings) == FixedSettings.of(CONFIG)
    wired = Wired(CONFIG, sample.tables)
    assert sum(task.shard.points for task in wired.shards) == 270
    assert wired.shards[0].progress.positions[0].offset == 330
    clusters = set(wired.merge.merger.clusters)
    assert len(clusters) == 3

    wired.feed(blobs(range(300, 330)))
    wired.settle()
    assert sum(task.shard.points for task in wired.shards) == 300
    assert set(wired.merge.merger.clusters) == clusters
