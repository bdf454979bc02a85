"""A real Prometheus, with the project's alert rules, that scrapes the given workers."""

import json
from contextlib import contextmanager
from urllib.parse import urlencode

from streamproc.pipeline.local.child import Child
from streamproc.pipeline.local.ports import free_port
from tests.support import ROOT, call, eventually


@contextmanager
def prometheus(folder, workers):
    """Yields a function from a query to its values, once every worker has been scraped."""
    targets = [f"127.0.0.1:{worker.port}" for worker in workers]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(ROOT / "grafana" / "alerts.yml")],
        "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        reply = call(f"http://{address}", f"/api/v1/query?{urlencode({'query': expression})}")
        assert reply.status == 200, (expression, reply.text)
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    server = Child(["prometheus", *options, "--log.level=warn"], cwd=folder)
    try:
        eventually(lambda: query("sum(up)") == [len(workers)])
        yield query
    finally:
        server.stop()
