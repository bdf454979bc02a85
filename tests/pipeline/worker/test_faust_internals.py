"""What the worker relies on inside Faust and aiokafka."""

import ast
import asyncio
import inspect
import runpy
import socket
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.structs import BrokerMetadata

from streamproc.pipeline.worker import faust_internals
from streamproc.pipeline.worker.faust_internals import RELIED_ON, driver

LISTED = [(owner, name) for owner, names in RELIED_ON.items() for name in names]


@pytest.mark.parametrize(("owner", "name"), LISTED, ids=[name for _, name in LISTED])
def test_a_part_that_is_gone_is_named_at_import(owner, name, monkeypatch):
    if inspect.isfunction(owner):
        renamed = tuple("renamed" if used == name else used for used in owner.__code__.co_names)
        monkeypatch.setattr(owner, "__code__", owner.__code__.replace(co_names=renamed))
    else:
        for base in (base for base in owner.__mro__ if name in vars(base)):
            monkeypatch.delattr(base, name)
    with pytest.raises(ImportError, match=f"no longer has {name},"):
        runpy.run_path(faust_internals.__file__)


def test_every_private_name_in_the_folder_is_listed_or_its_own():
    files = Path(faust_internals.__file__).parent.glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    own = {"_chained", "_fetch", "_recoveries", "_restoring", "_resume", "_resumed", "_set_fetch_wait"}
    private = {name for name in names if name.startswith("_") and not name.endswith("__")}
    assert private - {name for _, name in LISTED} == own


def test_a_fetch_left_waiting_at_a_rebalance_takes_nothing_from_the_recovery(service):
    """Faust drops what that fetch returns, so the recovery would wait for ever for its barrier."""
    producer, partition = service.producer(), TopicPartition(service.topics.points, 0)
    thread = object.__new__(driver._Thread)
    thread.consumer, thread.thread_loop = AsyncMock(flow_active=True), None

    async def rebalance():
        async with AIOKafkaConsumer(bootstrap_servers=service.broker, auto_offset_reset="earliest") as consumer:
            consumer.assign([partition])
            left_waiting = asyncio.create_task(thread._fetch_records(consumer, {partition}, timeout=60))
            while not consumer._fetcher._fetch_waiters:
                await asyncio.sleep(0)
            await thread.on_partitions_revoked({partition})
            await asyncio.to_thread(service.send, {"barrier": b"."}, producer, partition=0)
            assert await left_waiting == {}
            return await thread._fetch_records(consumer, {partition}, timeout=60)

    assert [record.key for record in asyncio.run(rebalance())[partition]] == [b"barrier"]


@pytest.mark.parametrize("bootstraps_again", [True, False])
def test_the_cluster_is_found_again_when_every_known_broker_is_gone(broker, bootstraps_again):
    async def lose_the_brokers():
        async with AIOKafkaConsumer(bootstrap_servers=broker) as consumer:
            client, real = consumer._client, consumer._client.cluster.brokers()
            if bootstraps_again:
                driver.bootstrap_again_when_lost(client)
            with socket.socket() as dead:
                dead.bind(("127.0.0.1", 0))
                client.cluster._brokers = {99: BrokerMetadata(99, *dead.getsockname(), None)}
                return await client.force_metadata_update() and client.cluster.brokers() == real

    assert asyncio.run(lose_the_brokers()) == bootstraps_again
