"""A model of Kafka: logs, transactions, fencing and compaction, with a hook before and after each client call."""

from collections import defaultdict
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException


class Crash(Exception):
    """The process ends here."""


@dataclass
class Transaction:
    state: str = "open"


COMMITTED, MARKER = Transaction("committed"), Transaction("aborted")


class Record:
    """Reads as confluent-kafka's Message does."""

    def __init__(self, transaction, **fields):
        self.transaction, self._fields = transaction, fields

    def __getattr__(self, name):
        return lambda: self._fields[name]


class Kafka:
    def __init__(self):
        self.logs = defaultdict(list)  # a record's offset is its index
        self.owners = {}  # by transactional id

    def append(self, topic, partition, key, value, transaction=COMMITTED, headers=None, stamp=0):
        log = self.logs[topic, max(0, partition)]
        fields = {"topic": topic, "partition": partition, "offset": len(log), "timestamp": (1, stamp)}
        log.append(Record(transaction, key=key, value=value, headers=headers, **fields))
        return log[-1]

    def end(self, topic, partition):
        return len(self.logs[topic, partition])

    def read(self, topic, partition, start=0, stop=None):
        """As with read_committed: nothing from the first open transaction on."""
        for record in self.logs[topic, partition][start:stop]:
            if record.transaction.state == "open":
                return
            if record.transaction.state == "committed":
                yield record

    def read_all(self, topic):
        return [record for name, number in sorted(self.logs) if name == topic for record in self.read(name, number)]

    def compact(self, topic, partition):
        records = list(self.read(topic, partition))
        latest = {record.key(): record for record in records}
        for record in records:
            if latest[record.key()] is not record or record.value() is None:
                record.transaction = MARKER


class PlainProducer:
    """Idempotent and gapless: in a crash, the broker has some beginning of what was meant for each partition."""

    def __init__(self, kafka, hook, random):
        self._kafka, self._hook, self._random, self._queued = kafka, hook, random, defaultdict(list)

    def produce(self, topic, value, key, partition, on_delivery):
        self._queued[topic, partition].append((key, value, on_delivery))

    def flush(self, _):
        while waiting := [at for at, queue in self._queued.items() if queue]:
            at = self._random.choice(waiting)
            self._hook(f"before delivery to {at[0]}")
            key, value, on_delivery = self._queued[at].pop(0)
            on_delivery(None, self._kafka.append(*at, key, value))
            self._hook(f"after delivery to {at[0]}")
        return 0


class TransactionalProducer:
    def __init__(self, kafka, hook, name):
        self._kafka, self._hook, self._name = kafka, hook, name
        self._transaction, self._touched = None, set()

    def init_transactions(self, _):
        self._hook(f"before fencing {self._role}")
        previous, self._kafka.owners[self._name] = self._kafka.owners.get(self._name), self
        if previous and previous._transaction:
            previous._finish("aborted")
        self._hook(f"after fencing {self._role}")

    def begin_transaction(self):
        self._hook(f"before {self._role} begins")
        self._require_ownership()
        self._transaction = Transaction()

    def produce(self, topic, value, key, partition, headers=None):
        if (topic, max(0, partition)) not in self._touched or self._hook.rarely():
            self._hook(f"before {self._role} writes {topic}")
        self._require_ownership()
        self._touched.add((topic, max(0, partition)))
        self._kafka.append(topic, partition, key, value, self._transaction, headers)

    def commit_transaction(self, _):
        self._hook(f"before {self._role} commits")
        self._require_ownership()
        self._finish("committed")
        self._hook(f"after {self._role} commits")

    @property
    def _role(self):
        return self._name.split("-")[0]

    def _require_ownership(self):
        if self._kafka.owners[self._name] is not self:
            raise KafkaException(KafkaError(KafkaError._FENCED))

    def _finish(self, state):
        self._transaction.state, self._transaction = state, None
        while self._touched:
            self._kafka.append(*self._touched.pop(), None, None, MARKER)
