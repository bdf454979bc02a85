"""Real workers as child processes, and a reader of all that they publish."""

import shutil
import signal
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.offsets import Offsets
from streamproc.pipeline.kafka.topics import Topics, partition_counts
from streamproc.pipeline.local.child import Child
from streamproc.pipeline.local.ports import free_port
from tests.pipeline.audit import Published
from tests.pipeline.forked import Forked

PATIENCE = 120  # seconds; the first worker may have to compile
QUICK = ("--checkpoint-interval", "100ms", "--merge-interval", "200ms", "--session-timeout", "4s")


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class WorkerProcess:
    """Has the methods of `Child` too. A forked one cannot have an environment of its own."""

    def __init__(self, arguments, log_file, env=None, forked=False):
        self.port, self._log_file = free_port(), log_file
        self.url = f"http://127.0.0.1:{self.port}"
        arguments = ["worker", "--http-port", str(self.port), *map(str, arguments)]
        if forked:
            self._process = Forked(arguments, log_file)
        else:
            with log_file.open("wb") as log:
                self._process = Child([sys.executable, "-m", "streamproc", *arguments], stdout=log, stderr=log, env=env)

    def __getattr__(self, name):
        return getattr(self._process, name)

    def log(self):
        return self._log_file.read_text()

    def get(self, path):
        """The status and the body; status 0 if nothing answers."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def series(self, name):
        """The values of every series of a metric, whose name is given without the prefix."""
        lines = self.get("/metrics")[1].splitlines()
        return [float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(f"streamproc_{name}{{")]

    def wait_ready(self):
        wait_for(lambda: self.poll() is not None or self.get("/readyz")[0] == 200, "readiness")
        assert self.poll() is None, self.log()
        return self

    def wait_log(self, text):
        wait_for(lambda: self.poll() is not None or text in self.log(), repr(text))
        assert text in self.log()

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait()


class Workers:
    """Starts workers of one app, by default with short intervals. On exit, kills them and shows their logs."""

    def __init__(self, broker, app, *options, quick=True, env=None, forked=False):
        self._arguments = ["--broker", broker, "--app", app, *(QUICK if quick else ()), *options]
        self._env, self._folder = env, Path(tempfile.mkdtemp(prefix="streamproc-workers-"))
        self._forked, self.started = forked, []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for number, worker in enumerate(self.started):
            worker.kill()
            if failure:
                print(f"--- worker {number}, exit status {worker.returncode}\n{worker.log()}", file=sys.stderr)
        shutil.rmtree(self._folder)

    def start(self, *options):
        """Options given here override the common ones."""
        log_file = self._folder / f"{len(self.started)}.log"
        self.started.append(WorkerProcess([*self._arguments, *options], log_file, self._env, self._forked))
        return self.started[-1]


class Output(Published):
    """The committed output of an app, from the beginning."""

    def __init__(self, broker, app, input_topic=None):
        super().__init__()
        connection = broker if isinstance(broker, Connection) else Connection(broker)
        self.topics, self.admin = Topics(app, input_topic), AdminClient(connection.confluent())
        self.offsets = Offsets(connection, self.topics)
        reading = {
            "group.id": "tests",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 50,
            "fetch.queue.backoff.ms": 10,
        }
        self._consumer = Consumer(connection.confluent({**reading, "isolation.level": "read_committed"}))
        names = [self.topics.named(kind) for kind in ("labels", "clusters", "events", "metrics", "rejects")]
        wait_for(lambda: partition_counts(self.admin).keys() >= set(names), "the topics")
        counts = partition_counts(self.admin)
        self._consumer.assign(
            [TopicPartition(name, at, OFFSET_BEGINNING) for name in names for at in range(counts[name])]
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._consumer.close()
        self.offsets.close()

    def poll(self, timeout=0.05):
        while records := self._consumer.consume(10_000, timeout):
            for record in records:
                if not record.error():
                    self.take(record)
            if len(records) < 10_000:
                return

    def wait_for(self, condition, what="the output", timeout=PATIENCE):
        return wait_for(lambda: self.poll() or condition(), what, timeout)

    def settle(self, points=None, quiet=0.8):
        """Wait until all input is committed, the topics agree, and nothing has been published for `quiet` seconds."""
        seen = None
        while seen != (self.label_records, len(self.metrics)):
            self.wait_for(lambda: self.offsets.lag() == (0, 0), "no lag")
            self.wait_for(lambda: points in (None, len(self.labels)) and self.agrees(), f"{points} agreeing labels")
            seen = self.label_records, len(self.metrics)
            self.poll(quiet)
        return self
