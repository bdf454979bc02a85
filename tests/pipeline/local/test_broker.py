"""The local broker, and `streamproc broker`."""

import hashlib
import signal
import socket
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient

from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.local.broker import LocalBroker
from streamproc.pipeline.local.java import verified_jar
from streamproc.pipeline.local.ports import free_port
from streamproc.pipeline.producer import DeliveryError, PointProducer
from tests.commands import descendants, is_alive, run, running
from tests.support import eventually


@pytest.mark.kafka
def test_the_broker_keeps_its_topics_and_never_outlives_its_command(tmp_path):
    port = free_port()
    arguments, connection = (
        ("broker", "--port", port, "--data-dir", tmp_path / "daten ü"),
        Connection(f"127.0.0.1:{port}"),
    )
    with running(tmp_path / "log", *arguments) as command:
        command.await_output("ready")
        producer, children = PointProducer(connection, "kept", timeout=1), descendants(command)
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 0
        assert not any(map(is_alive, children))

    with pytest.raises(DeliveryError, match="did not confirm 1 of the records sent to kept-points"), producer:
        producer.upsert(["a"], [[1, 2]])

    with running(tmp_path / "log", *arguments) as command:
        command.await_output("ready")
        admin, children = AdminClient(connection.confluent()), descendants(command)
        assert "kept-points" in admin.list_topics(timeout=20).topics
        assert "java" in {child.name() for child in children}
        command.kill()
        eventually(lambda: not any(map(is_alive, children)), seconds=20)


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in run("broker", "--port", taken.getsockname()[1], "--data-dir", tmp_path, code=1).stderr


@pytest.mark.kafka
def test_a_broker_that_cannot_start_says_why(tmp_path):
    with pytest.raises(UserError, match=r"num\.partitions"):
        LocalBroker(tmp_path, properties={"num.partitions": "many"}).start()


def test_a_jar_with_the_wrong_digest_is_fetched_again_and_never_run(tmp_path):
    jar, digest = tmp_path / "kafka.jar", hashlib.sha256(b"genuine").hexdigest()

    def serving(content):
        def resolve():
            if not jar.exists():
                jar.write_bytes(content)
            return jar

        return SimpleNamespace(resolve=resolve)

    with pytest.raises(UserError, match="SHA-256"):
        verified_jar(serving(b"tampered"), digest)
    assert not jar.exists()
    jar.write_bytes(b"genu")
    assert verified_jar(serving(b"genuine"), digest).read_bytes() == b"genuine"
