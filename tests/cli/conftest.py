import csv
import io
import json
import os
import shlex
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer

from streamproc.cli.main import main
from tests.pipeline.records.mock_registry import MockRegistry
from tests.pipeline.workers import Output, Workers
from tests.support import ROOT


@pytest.fixture
def shell(monkeypatch, capsys, tmp_path):
    """Runs a command line in this process and in `tmp_path`, which spares each test the start-up."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr("sys.argv", shlex.split(line))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        offers = [line.strip() for line in err.splitlines() if line.startswith("  streamproc ")]
        return SimpleNamespace(out=out, err=err, rows=list(csv.DictReader(io.StringIO(out))), offers=offers)

    return run


@pytest.fixture(scope="package")
def service(broker):
    """One worker for this folder, which has clustered what examples/produce.py sends. Tests add points of their own."""
    app = f"test-{uuid.uuid4().hex[:10]}"

    def send(*records):
        producer = Producer({"bootstrap.servers": broker})
        for key, value in records:
            producer.produce(f"{app}-points", json.dumps(value) if isinstance(value, dict) else value, key, 0)
        assert producer.flush(30) == 0

    with MockRegistry() as registry:
        environment = os.environ | {"STREAMPROC_KAFKA_SCHEMA_REGISTRY_URL": registry.url}
        with Workers(broker, app, "--features", "x,y", "--keep", "place", env=environment) as workers:
            worker = workers.start().wait_ready()
            subprocess.run([sys.executable, ROOT / "examples/produce.py", broker, app], check=True)
            with Output(broker, app) as output:
                output.settle(399)
                options = "--broker", broker, "--app", app
                yield SimpleNamespace(
                    broker=broker, app=app, options=options, send=send, output=output, worker=worker, registry=registry
                )
