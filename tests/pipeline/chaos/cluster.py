"""Three brokers that replicate everything, and a controller that stays up."""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.local.ports import LOOPBACK, free_port
from tests.pipeline.workers import wait_for

NODES = (1, 2, 3)
_LOG_PARTITIONS = 6  # of the coordinators' own topics, so that each broker coordinates something
_REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.num.partitions": str(_LOG_PARTITIONS),
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "transaction.state.log.num.partitions": str(_LOG_PARTITIONS),
    "transaction.state.log.replication.factor": "3",
}


class _Controller(LocalBroker):
    def _await_clients(self):
        """It has none. The brokers wait for it."""


class Cluster:
    def __init__(self, folder):
        port = free_port()
        common = {**_REPLICATED, "controller.quorum.voters": f"0@{LOOPBACK}:{port}"}

        def node(kind, number, role, listener, port):
            own = dict.fromkeys(["listeners", "advertised.listeners"], f"{listener}://{LOOPBACK}:{port}")
            own |= {"node.id": str(number), "process.roles": role}
            return kind(folder / str(number), port, properties=common | own)

        self._controller = node(_Controller, 0, "controller", "CONTROLLER", port)
        self._brokers = {number: node(LocalBroker, number, "broker", "PLAINTEXT", free_port()) for number in NODES}
        self.address = ",".join(broker.address for broker in self._brokers.values())

    def __enter__(self):
        try:
            self._controller.start()
            self.start(NODES)
            self._wait_until_whole()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill(NODES)
        self._controller.kill()

    def kill(self, numbers):
        for number in numbers:
            self._brokers[number].kill()

    def start(self, numbers):
        with ThreadPoolExecutor() as pool:
            list(pool.map(LocalBroker.start, [self._brokers[number] for number in numbers]))

    def heal(self, numbers):
        """Start these again, and wait until every partition has three replicas in sync."""
        self.start(numbers)
        self._wait_until_whole()

    def leader(self, topic, partition):
        return self._admin().list_topics(timeout=30).topics[topic].partitions[partition].leader

    def coordinator(self, log, name):
        """Of a group or a transactional id: the leader of the partition that Java's hash of the name picks."""
        code = reduce(lambda code, letter: (31 * code + ord(letter)) % 2**32, name, 0)
        return self.leader(log, min(code, 2**32 - code) % _LOG_PARTITIONS)

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 2})

    def _wait_until_whole(self):
        admin = self._admin()

        def is_whole():
            try:
                cluster = admin.list_topics(timeout=5)
            except KafkaException:
                return False
            partitions = [at for topic in cluster.topics.values() for at in topic.partitions.values()]
            return len(cluster.brokers) == len(NODES) and all(len(at.isrs) == len(NODES) for at in partitions)

        wait_for(is_whole, "every replica to be in sync")
