import csv
import io
import shlex
from types import SimpleNamespace

import pytest

from streamproc.cli.main import main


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
