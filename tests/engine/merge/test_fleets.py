"""A cluster is the same cluster however quickly its points are replaced, and however late its models are."""

import numpy as np
import pytest

from streamproc import StreamClusterer
from streamproc.engine import codec
from streamproc.engine.merge.merger import Merger
from streamproc.engine.messages import upserts
from streamproc.engine.saved import Saved
from streamproc.engine.settings import Settings
from streamproc.engine.shard.shard import Shard
from streamproc.engine.texts import Texts
from tests.engine.fleets import Fleet
from tests.engine.late import Late, Prompt
from tests.engine.streams import names

ROW = [(0, 0), (14, 0), (28, 0)]
WARM_UP = 7  # rounds, by which a late model has reached every shard


class Watched:
    """A fleet in a model, whose clusters have been born and named."""

    def __init__(self, model, fleet, reports=1, velocity=0.0):
        self.model, self.fleet, self.reports, self.velocity = model, fleet, reports, np.array(velocity)
        assert self.run(WARM_UP) == ["born"] * len(fleet.centres)
        self.places = self.clusters()
        for cluster in self.places:
            model.rename(cluster, f"name {cluster}")

    def run(self, rounds):
        """The kinds of the events. `velocity` is by round."""
        events = []
        for _ in range(rounds):
            for _ in range(self.reports):
                self.fleet.centres += self.velocity / self.reports
                self.model.upsert(*self.fleet.readings())
            events += self.model.round().events
        return [event.type for event in events]

    def clusters(self):
        """In the order of the fleet's centres, as of the last model."""
        return sorted(self.model.clusters, key=lambda cluster: self.model.clusters[cluster].centroid[0])

    def labels(self):
        return self.fleet.clusters(self.model.labels(self.fleet.ids))

    def has_its_names(self):
        return [self.model.clusters[cluster].name for cluster in self.clusters()] == [
            f"name {at}" for at in self.places
        ]


@pytest.mark.parametrize(("reports", "size", "dimensions"), [(1, 200, 2), (4, 60, 2), (1, 100, 80), (1, 900, 2)])
def test_fixed_groups_keep_their_ids_names_and_labels(shards, reports, size, dimensions):
    rng = np.random.default_rng([shards, size])
    centres = np.pad(ROW, [(0, 0), (0, dimensions - 2)]) * (1 + dimensions // 40)
    watched = Watched(Late(shards=shards), Fleet(rng, centres, size), reports)
    for _ in range(6):
        assert not watched.run(1)
        assert watched.labels() == watched.places
    assert watched.has_its_names()


def test_a_window_of_ever_new_ids_keeps_its_clusters_through_a_crash_at_any_round(rng, shards):
    fleet, model, events = Fleet(rng, ROW), Late(shards=shards, window=0.5), []
    for second in range(36):
        fleet.ids = np.array(names(f"{second}-", len(fleet.ids)))
        model.upsert(*fleet.readings(), second)
        events += model.round().events
        if second in (2, 9, 17, 26):  # the first comes while the first model is on its way
            model.crash()
    assert [event.type for event in events] == ["born"] * 3
    assert sorted(fleet.clusters(model.labels(fleet.ids))) == [0, 1, 2]


def test_a_restored_shard_labels_the_next_readings_at_once(rng):
    watched = Watched(Late(shards=2), Fleet(rng, ROW))
    watched.model.crash()
    watched.model.upsert(*watched.fleet.readings())
    assert watched.labels() == watched.places


@pytest.mark.slow
@pytest.mark.parametrize("driver", [Prompt, Late])
def test_ids_that_move_between_fixed_groups_take_no_cluster_along(rng, shards, driver):
    watched = Watched(driver(shards=shards), Fleet(rng, ROW), reports=4)
    for homes in (watched.fleet.homes + 1) % 3, rng.permutation(watched.fleet.homes):
        watched.fleet.homes = homes
        assert not watched.run(WARM_UP)
        assert watched.labels() == watched.places
    watched.fleet.homes = np.minimum(watched.fleet.homes, 1)
    assert watched.run(WARM_UP) == ["died"] and watched.clusters() == watched.places[:2]


@pytest.mark.slow
@pytest.mark.parametrize("driver", [Prompt, Late])
@pytest.mark.parametrize(("reports", "velocity"), [(1, (0.5, 0.5)), (1, (0, 2)), (5, (0, 10)), (7, (14, 0))])
def test_groups_that_drift_keep_their_ids(rng, driver, reports, velocity):
    """In the last, each comes to where its neighbour was a model ago."""
    watched = Watched(driver(), Fleet(rng, ROW), reports, velocity)
    assert not watched.run(8) and watched.has_its_names()
    watched.velocity = 0
    assert not watched.run(WARM_UP) and watched.labels() == watched.places


def test_a_moving_group_that_shards_saw_at_different_times_stays_one(rng):
    watched = Watched(Late(shards=4), Fleet(rng, ROW))
    watched.reports, watched.velocity = 7, np.array([0, 9])
    assert not watched.run(8) and watched.has_its_names()
    watched.velocity = 0
    assert not watched.run(WARM_UP) and watched.labels() == watched.places


def test_a_fleet_that_parts_is_split(rng):
    watched = Watched(Late(shards=4), Fleet(rng, ROW))
    fleet, events = watched.fleet, []
    fleet.centres = fleet.centres[[0, 1, 2, 2]]
    fleet.homes[np.flatnonzero(fleet.homes == 2)[::2]] = 3
    for _ in range(16):
        fleet.centres[2:, 1] += 0.5, -0.5
        events += watched.run(1)
    assert events == ["split"]


def test_groups_that_drifted_while_all_was_down_keep_their_ids(rng):
    watched = Watched(Late(), Fleet(rng, ROW), velocity=(0, 1))
    watched.model.crash()
    watched.reports, watched.velocity = 30, np.array([0, 30])
    assert not watched.run(5) and watched.has_its_names()


@pytest.mark.parametrize("driver", [Prompt, Late])
def test_a_group_that_jumps_far_is_another_cluster(rng, driver):
    watched = Watched(driver(), Fleet(rng, ROW))
    watched.fleet.centres[2] = 28, 30
    assert sorted(watched.run(WARM_UP)) == ["born", "died"]


def test_the_merges_state_holds_no_places_and_a_growing_stream_is_sent_none(rng):
    fleet, settings = Fleet(rng, 30 * np.eye(3, 256)), Settings()
    shard, merger = Shard(settings, 256, 0), Merger(settings, 256)

    def merge(prefix):
        ids, vectors = fleet.readings()
        shard.apply(upserts(Texts.from_strings([prefix + point for point in ids]), vectors))
        result = merger.merge([shard.summary()], 0)
        shard.adopt(result.models[0])
        return result

    merge("a")
    assert not len(merge("b").models[0].means)
    result = merge("b")
    assert len(merger.state(since=result)) < len(codec.encode(result.models[0])) / 10


def test_a_running_fleet_is_exported_with_its_places(rng):
    watched = Watched(model := Late(shards=2), Fleet(rng, ROW))
    model.crash()
    exported = StreamClusterer.from_saved(Saved.of_running(model._shards, model._coordinator, None, b""))
    assert exported.predict(ROW).tolist() == watched.places
