"""`streamproc worker` with a Schema Registry. tests/pipeline/worker has the rest."""

from tests.pipeline.records.test_registry import PAYLOAD, VECTOR


def test_a_worker_waits_out_a_registry_outage(service):
    registry, output = service.registry, service.output
    rejects = len(output.settle(quiet=0.1).rejects)
    registry.outage = (503, "busy", {})
    service.send(("avro", registry.register(VECTOR) + PAYLOAD), ("after", {"x": 0, "y": 0}))
    output.wait_for(lambda: len(registry.requests) >= 2, "a retry")
    assert "Schema Registry" in service.worker.log()
    registry.outage = None
    output.wait_for(lambda: {"avro", "after"} <= output.labels.keys())
    assert len(output.rejects) == rejects
