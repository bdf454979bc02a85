"""`streamproc broker`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamproc.cli.terminal import until_stopped
from streamproc.pipeline.local.broker import LocalBroker


def broker(
    port: Annotated[int, Option(metavar="N", min=1, max=65535, help="On 127.0.0.1.")] = 9092,
    data_dir: Annotated[Path, Option(metavar="DIR", help="Where topics are kept between runs.")] = Path("kafka-data"),
) -> None:
    """Run one local Apache Kafka node, until Ctrl-C."""
    with until_stopped(), LocalBroker(data_dir, port) as kafka:
        print(f"Kafka is ready at {kafka.address}, with its data in {kafka.data_dir}", flush=True)
        kafka.wait()
