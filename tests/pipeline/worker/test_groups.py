"""Groups from end to end, on two workers of which one is killed."""

import json
from collections import Counter

from tests.commands import run
from tests.pipeline.audit import origin_of
from tests.pipeline.worker.running import blob


def of_tenant(tenant, points, scale=1):
    return {name: {"tenant": tenant, "vector": [scale * x for x in vector]} for name, vector in points.items()}


def test_groups_stay_apart_and_each_refusal_is_one_reject_across_a_kill(service, tmp_path):
    options, app = ("--group-by", "tenant", "--max-groups", "2"), ("--broker", service.broker, "--app", service.app)
    first, second = (service.start(*options) for _ in range(2))
    large = of_tenant(7, blob("a", [0, 0]) | blob("b", [30, 0]))
    small = of_tenant("small", blob("c", [0, 0]) | blob("d", [30, 0]), scale=1e-3)  # which lies within "a"
    service.send(large | small)
    first.wait_ready(), second.wait_ready()
    output = service.output.settle(800)
    assert service.groups() == ["a", "b", "c", "d"]

    bad = of_tenant("small", blob("a", [0, 0], 50)) | of_tenant("third", blob("e", [0, 0], 40)) | {"none": [0, 0]}
    service.send(bad)
    output.wait_for(lambda: len(output.rejects) == 91, "the first rejects")
    output.wait_for(lambda: sum(first.series("rejects_total") + second.series("rejects_total")) == 91, "their count")
    assert not any("group=" in line for worker in (first, second) for line in worker.get("/metrics")[1].splitlines())
    service.send(bad | {"b-0": None})
    first.kill()
    output.settle(799)

    assert len(set(map(origin_of, output.rejects))) == len(output.rejects)
    headers = [dict(reject.headers()) for reject in output.rejects]
    assert Counter(each["streamproc.code"] for each in headers) == {
        b"regrouped": 100,
        b"too_many_groups": 80,
        b"bad_group": 2,
    }
    assert all(json.loads(each.value()) == bad[each.key().decode()] for each in output.rejects if each.key() != b"none")
    assert Counter(label["group"] for label in output.labels.values()) == {"7": 399, "small": 400}
    assert "--id tenant,id" in run("status", *app).stdout

    lines = run("labels", *app, "--group", "small").stdout.splitlines()
    assert len(lines) == 401 and lines[0].endswith(",group") and lines[1].endswith(",small")
    assert json.loads(run("preview", *app, "--group", "7", "--json").stdout)["after"]["points"] == 399
    refused = [service.start("--group-by", "region")]
    run("export", tmp_path / "model", *app)
    refused.append(
        service.start("--app", f"{service.app}-2", "--from-model", tmp_path / "model", "--group-by", "region")
    )
    assert all(worker.wait() == 1 and "--group-by tenant" in worker.log() for worker in refused)
