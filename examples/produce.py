"""Send two groups of points, move one point and delete another, with nothing but a Kafka client.

Usage: python produce.py BROKER APP
"""

import json
import random
import sys

from confluent_kafka import Producer

broker, app = sys.argv[1:]
topic = f"{app}-points"


def check(error, _record):
    if error:
        sys.exit(f"not delivered: {error.str()}")


producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "on_delivery": check})
for number in range(400):
    centre = 30 * (number % 2)
    vector = [random.gauss(centre, 1), random.gauss(0, 1)]
    producer.produce(topic, key=f"sensor-{number}", value=json.dumps({"vector": vector}))

producer.produce(topic, key="sensor-0", value=json.dumps({"vector": [30, 0]}))  # a known id moves
producer.produce(topic, key="sensor-1", value=None)  # a tombstone deletes
producer.flush()
