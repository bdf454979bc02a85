"""Every use of Faust's and aiokafka's private parts. Both are pinned: run the chaos test before moving either.

An override of a method that was renamed is never called, and setting a renamed attribute raises nothing. So importing
this package checks that each class still has, and each function still uses, what is relied on.
"""

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.client import AIOKafkaClient
from aiokafka.cluster import ClusterMetadata
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.transport.consumer import ThreadDelegateConsumer
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

from streamproc.errors import require_attributes

RELIED_ON: dict[object, tuple[str, ...]] = {
    AIOKafkaConsumer.start: ("_isolation_level", "_fetcher", "_coordinator", "_client"),
    AIOKafkaClient: ("_metadata_update", "hosts"),
    ClusterMetadata.update_metadata: ("_brokers",),
    ConsumerRecord.__init__: ("checksum",),
    Fetcher.__init__: ("_isolation_level", "_fetch_max_wait_ms"),
    GroupCoordinator: ("request_rejoin", "check_errors", "close"),
    AIOKafkaConsumerThread: ("_consumer", "_ensure_consumer", "_create_worker_consumer", "_fetch_records"),
    ThreadDelegateConsumer: ("_get_active_partitions", "_wait_next_records", "highwaters", "perform_seek"),
    ThreadDelegateConsumer.__init__: ("_thread", "_new_consumer_thread"),
    Consumer: ("on_buffer_full", "verify_event_path"),
    faust.App: ("_create_directories", "_new_transport", "on_rebalance_end"),
    faust.App.BootStrategy: ("enable_kafka_producer",),
    faust.Table: ("persisted_offset", "apply_changelog_batch", "on_changelog_event"),
}
for _owner, _names in RELIED_ON.items():
    require_attributes(_owner, *_names)
