import msgspec
import pytest

from streamproc import StreamClusterer
from streamproc.engine import codec
from streamproc.pipeline.admin.stored_settings import FixedSettings
from tests.pipeline.tasks.stored_sample import CONFIG, GROUPED, TENANTS, Sample, label_of, path_of, tickets
from tests.pipeline.tasks.support import Wired, blobs

WITH_GROUPS = range(3, codec.FORMAT_VERSION + 1)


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


def assert_as_left(clusters, labels):
    """`labels` are those of six points in a row, from a multiple of six."""
    assert [clusters[label].group for label in labels] == [*TENANTS] * 3
    assert clusters[labels[0]].name == "Lost cards"
    assert labels[1] == labels[3] and len(set(labels)) == len(clusters) == 5


@pytest.mark.parametrize("version", WITH_GROUPS)
def test_state_with_groups_opens_and_goes_on(version):
    sample = msgspec.msgpack.decode(path_of(version, "-groups.msgpack").read_bytes(), type=Sample)
    assert codec.decode(sample.settings, FixedSettings) == FixedSettings.of(GROUPED)
    wired = Wired(GROUPED, sample.tables)
    assert sum(task.shard.points for task in wired.shards) == 180
    assert_as_left(wired.merge.coordinator.overview.clusters, before := [label_of(wired, at) for at in range(234, 240)])

    wired.feed(tickets(range(240, 300)))
    wired.settle()
    assert_as_left(wired.merge.coordinator.overview.clusters, after := [label_of(wired, at) for at in range(294, 300)])
    assert after == before


@pytest.mark.parametrize("version", WITH_GROUPS)
def test_an_export_with_groups_opens(version):
    model, new = StreamClusterer.load(path_of(version, "-groups.model")), tickets(range(240, 246))
    assert (model.n_points, len(model.corrections), list(model.groups)) == (180, 1, [*TENANTS])
    assert_as_left(model.clusters, labels := model.labels(range(234, 240)).tolist())
    assert model.predict(new.vectors, groups=TENANTS * 3).tolist() == labels
    assert [sum(row.count for row in model.counts(group=tenant)) for tenant in TENANTS] == [120, 120]
