"""What producers really send."""

import json
import time

import psutil
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from streamproc.pipeline.kafka.topics import TopicSpec, create_missing, partition_counts
from tests.pipeline.audit import origin_of
from tests.pipeline.worker.running import blob
from tests.pipeline.workers import wait_for


def test_bad_records_of_any_size_are_rejected_and_the_stream_goes_on(service):
    create_missing(service.admin, {service.topics.points: TopicSpec(1, {"max.message.bytes": 64 << 20})})
    bad = {"broken": b'{"vector": [1,', "short": [1.0], "nan": b'{"vector": [NaN, 1]}', "huge": b"x" * (40 << 20)}
    bad["k" * (3 << 20)] = b"y" * (3 << 20)
    service.send(
        {"first": [0, 0], **bad, "unknown": None, "last": [1, 1]}, service.producer(message_max_bytes=64 << 20)
    )
    service.start()
    output = service.output.settle(2)
    assert output.labels.keys() == {"first", "last"}
    assert list(map(origin_of, output.rejects)) == [(0, offset) for offset in range(1, 6)]
    headers = [dict(reject.headers()) for reject in output.rejects]
    assert all(
        each["streamproc.reason"] and each["streamproc.topic"] == service.topics.points.encode() for each in headers
    )
    assert ["streamproc.truncated" in each for each in headers] == [False, False, False, True, True]
    assert (output.rejects[0].key(), output.rejects[0].value()) == (b"broken", bad["broken"])
    assert set(output.rejects[3].value()) == {ord("x")}


def test_partitioners_transactions_and_new_partitions(service):
    worker = service.start()
    points = blob("a", [0, 0], 40)
    service.send(points, service.producer(partitioner="murmur2_random"))
    service.output.settle(40)
    service.send(blob("a", [1, 1], 40))  # librdkafka's default puts most of these in other partitions
    service.send({"late": None}, partition=0, timestamp=2000)
    service.output.settle(40)
    service.send({"late": [0, 0]}, partition=1, timestamp=1000)
    service.send(dict.fromkeys(points))
    service.output.settle(0)

    writer = service.producer(transactional_id=service.app + "-test")
    writer.init_transactions()
    for name, finish in (("kept", writer.commit_transaction), ("aborted", writer.abort_transaction)):
        writer.begin_transaction()
        service.send(blob(name, [0, 0], 20), writer)
        finish()
    assert service.output.settle(20).labels.keys() == blob("kept", [0, 0], 20).keys()
    wait_for(lambda: worker.series("lag_records") == [0] * 8, "no lag in the metrics")

    service.admin.create_partitions([NewPartitions(service.topics.points, 6)])[service.topics.points].result()
    wait_for(lambda: partition_counts(service.admin)[service.topics.points] == 6)
    service.send({"new": [0, 0]}, partition=5)
    service.output.settle(21)
    assert "overwrite" not in worker.log()


def test_a_backlog_stays_in_kafka_and_overwrites_bring_a_warning(service):
    worker = service.start().wait_ready()
    process, producer = psutil.Process(worker.pid), service.producer(linger_ms=50)
    before = peak = process.memory_info().rss
    process.suspend()
    value = json.dumps({"vector": [1, 2], "padding": "x" * 20_000})
    for _ in range(30):  # 600 MB
        service.send({str(number): value for number in range(1000)}, producer)
    process.resume()
    while worker.series("input_records_total")[0] < 30_000:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert peak - before < 250e6
    service.output.settle(1000)
    worker.wait_log("use --id offset")
    service.admin.delete_topics([service.topics.points])[service.topics.points].result()


@pytest.mark.parametrize("loss", ["retention", "made again"])
def test_lost_input_stops_the_worker_until_it_is_told_to_go_on(service, loss):
    topic, worker = service.topics.points, service.start("--id", "offset")
    service.send(blob("a", [0, 0], 30), partition=0)
    service.output.settle(30)
    if loss == "retention":
        worker.stop()
        service.send(blob("b", [0, 0], 50), partition=0)
        next(iter(service.admin.delete_records([TopicPartition(topic, 0, 40)]).values())).result()
        worker, complaint = service.start("--id", "offset"), "partition 0 lost offsets 30 to 39"
    else:
        service.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in partition_counts(service.admin))
        service.send(blob("b", [0, 0], 40), partition=0)
        complaint = "partition 0 was deleted and made again: it was read up to offset 30"
    assert worker.wait(60) == 1
    assert complaint in worker.log() and "--skip-lost-input" in worker.log() and "Traceback" not in worker.log()

    service.start("--id", "offset", "--skip-lost-input")
    service.output.settle(70)
