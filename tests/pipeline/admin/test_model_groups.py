import pytest

from streamproc import StreamClusterer
from streamproc.errors import UserError
from streamproc.pipeline.admin.model_file import ModelFile
from streamproc.pipeline.config import WorkerConfig
from streamproc.pipeline.records.layout import Layout


@pytest.mark.parametrize(("groups", "suits", "clashes"), [(["a", "b"], ("tenant",), ()), (None, (), ("tenant",))])
def test_a_model_from_python_needs_group_by_just_if_it_has_groups(tmp_path, groups, suits, clashes):
    model = StreamClusterer()
    model.upsert([1, 2], [[0.0], [1.0]], groups=groups)
    model.refresh()
    model.save(tmp_path / "model")
    opened = ModelFile.open(tmp_path / "model")
    assert opened.layout.group_by == (("group",) if groups else ())
    opened.require_suits(WorkerConfig("app", Layout(1, group_by=suits), opened.settings))
    with pytest.raises(UserError, match="no --group-by"):
        opened.require_suits(WorkerConfig("app", Layout(1, group_by=clashes), opened.settings))
