"""The peers, each in a process of its own: peers.py {bare,bare-texts,faust,quix} BROKER INPUT OUTPUT COUNT

It prints the CPU seconds from the first record to the last label's delivery. It imports nothing of streamproc,
because Quix Streams needs an environment of its own.
"""

import os
import sys
import tempfile
import time
from functools import partial

RECLUSTER_EVERY = 1000


class Stopwatch:
    def __init__(self, count):
        self.count, self.seen, self._started = count, 0, None

    def tick(self, records=1):
        """Returns whether these are the last records."""
        self._started = self._started or time.process_time()
        self.seen += records
        return self.seen == self.count

    def finish(self):
        print(f"\n{time.process_time() - self._started}", file=sys.__stdout__, flush=True)
        os._exit(0)


class River:
    """DBSTREAM with a radius that suits the data. By default it would recluster for every point, and be far slower."""

    def __init__(self):
        from river.cluster import DBSTREAM

        self._model = DBSTREAM(clustering_threshold=6, fading_factor=0.001, cleanup_interval=RECLUSTER_EVERY)
        self._seen = 0

    def label(self, vector):
        point = dict(enumerate(vector))
        self._model.learn_one(point)
        self._seen += 1
        self._model.clustering_is_up_to_date = self._seen > 100 and self._seen % RECLUSTER_EVERY != 0
        return {"cluster": self._model.predict_one(point)}


def bare(broker, source, sink, watch, keeps_text=False):
    """Decodes each record and writes one back, with no clustering, state or transaction."""
    import msgspec
    from confluent_kafka import Consumer, Producer

    class Point(msgspec.Struct, gc=False):
        vector: list[float]
        text: str | None = None

    common = {"bootstrap.servers": broker, "log_level": 2}
    reading = {"group.id": sink, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer = Consumer(common | reading)
    producer = Producer(
        common | {"linger.ms": 100, "queue.buffering.max.messages": 0, "delivery.report.only.error": True}
    )
    consumer.subscribe([source], on_assign=lambda *_: print("assigned", flush=True))
    decode, encode, produce = msgspec.json.Decoder(Point).decode, msgspec.json.encode, producer.produce
    label = b'{"cluster":0,"previous":null,"membership":1.0,"model":1}'
    with_text = label[:-1] + b',"fields":{"text":%b}}'
    while True:
        records = consumer.consume(10_000, 0.05)
        last = records and watch.tick(len(records))
        for record in records:
            point = decode(record.value())
            produce(sink, with_text % encode(point.text) if keeps_text else label, record.key())
        if last:
            producer.flush()
            watch.finish()


def faust(broker, source, sink, watch):
    """An agent as Faust's tutorial writes one."""
    import faust

    app = faust.App(
        sink, broker=f"kafka://{broker}", web_enabled=False, topic_disable_leader=True, datadir=tempfile.mkdtemp()
    )
    labels, model = app.topic(sink, key_serializer="raw"), River()

    @app.agent(app.topic(source, key_serializer="raw"))
    async def cluster(stream):
        async for key, point in stream.items():
            last = watch.tick()
            await labels.send(key=key, value=model.label(point["vector"]))
            if last:
                await app.producer.flush()
                watch.finish()

    faust.Worker(app, loglevel="error", quiet=True, redirect_stdouts=False).execute_from_commandline()


def quix(broker, source, sink, watch):
    from quixstreams import Application

    app = Application(
        broker, consumer_group=sink, auto_offset_reset="earliest", auto_create_topics=False, loglevel="ERROR"
    )
    model = River()

    def label(point):
        watch.tick()
        return model.label(point["vector"])

    app.dataframe(app.topic(source)).apply(label).to_topic(app.topic(sink))
    app.run(count=watch.count, collect=False)
    watch.finish()


if __name__ == "__main__":
    peer, *topics, count = sys.argv[1:]
    peers = {"bare": bare, "bare-texts": partial(bare, keeps_text=True), "faust": faust, "quix": quix}
    peers[peer](*topics, Stopwatch(int(count)))
