"""Workers under steady traffic, and the means to watch them."""

import re
import threading
import time
from collections import defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from tests.pipeline.traffic import Traffic
from tests.pipeline.workers import Output, wait_for

SHARDS = 4
PARTITIONS = 6


class Feeder(threading.Thread):
    def __init__(self, broker, topic, seed):
        super().__init__(daemon=True)
        self._producer = Producer(
            {"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 2, "reconnect.backoff.max.ms": 500}
        )
        self._traffic = Traffic(seed, PARTITIONS, ids=10_000, first_stamp=int(1000 * (time.time() - 86400)))
        self._topic, self._done = topic, threading.Event()

    def run(self):
        while not self._done.wait(0.03):
            for sent in self._traffic.burst(40):
                self._producer.produce(self._topic, sent.value, sent.key, sent.partition, timestamp=sent.stamp)
            self._producer.flush()

    def finish(self):
        self._done.set()
        self.join(60)


class TimedOutput(Output):
    def __init__(self, broker, app):
        super().__init__(broker, app)
        self.written_at = [0.0] * SHARDS  # when each shard wrote its latest label

    def take(self, record):
        super().take(record)
        if record.topic() == self.topics.labels:
            self.written_at[record.partition()] = record.timestamp()[1] / 1000


class Stage:
    def __init__(self, workers, output):
        self.workers, self.output, self.live = workers, output, []
        self.applied = 0  # by workers that have ended; for a killed one, as of just before
        self.gaps = defaultdict(list)

    def start(self):
        self.live.append(self.workers.start())
        return self.live[-1]

    def kill(self, worker):
        self.applied += int(sum(worker.series("updates_total")))
        worker.kill()
        self.live.remove(worker)

    def stop(self, worker):
        worker.stop()
        assert worker.returncode == 0, worker.log()
        self.applied += int(re.search(r"after applying (\d+)", worker.log())[1])
        self.live.remove(worker)

    def time_gap(self, cause, fault, worker):
        started = time.time()
        fault(worker)
        self.wait_for_labels()
        self.gaps[cause].append(time.time() - started)

    def wait_for_labels(self):
        """Until every shard has committed a label that it wrote from now on."""
        now = time.time()
        self.wait_for(lambda: min(self.output.written_at) > now, "labels from every shard")

    def wait_until_steady(self):
        def shared_out():
            ready = all(worker.get("/readyz")[0] == 200 for worker in self.live)
            return ready and sum(len(worker.series("shard_points")) for worker in self.live) == SHARDS

        self.wait_for(shared_out, "the workers to share the shards")
        self.wait_for_labels()

    def wait_for(self, condition, what):
        self.output.wait_for(lambda: self._all_alive() and condition(), what)

    def catch_recovering(self, worker):
        """Whether the worker is restoring state right now; False once it is past that."""
        answer = wait_for(lambda: re.search("stored state|^ok", worker.get("/readyz")[1]), "a recovery")
        return answer[0] == "stored state"

    def _all_alive(self):
        for worker in self.live:
            assert worker.poll() is None, f"a worker ended by itself:\n{worker.log()}"
        return True


def read_partition(broker, topic, partition):
    settings = {"bootstrap.servers": broker, "group.id": "audit", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    consumer = Consumer({**settings, "enable.partition.eof": True, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
    try:
        while not (record := consumer.poll(60)).error():
            yield record
        assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
    finally:
        consumer.close()
