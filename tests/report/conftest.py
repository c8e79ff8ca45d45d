import shutil

import pytest

from support.honest_runs import write_honest_runs
from support.small_runs import SmallRuns


@pytest.fixture
def runs(tmp_path):
    return SmallRuns(tmp_path)


@pytest.fixture(scope="session")
def _honest_runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("honest")
    return home, write_honest_runs(home)


@pytest.fixture
def honest(_honest_runs, tmp_path, monkeypatch):
    """The attempts' folders, in a copy of their `runs` in the working directory."""
    home, attempts = _honest_runs
    shutil.copytree(home / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    return attempts
