import shutil
import subprocess
import sys

import pytest

from nxrev_core.storage.cache import cache_dir

USUAL_CACHE = cache_dir().absolute()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def usual_cache(cache, monkeypatch):
    """The one that the end-to-end tests use. Compilers and the sandbox take seconds to fill one."""
    monkeypatch.setenv("NXREV_CACHE", str(USUAL_CACHE))


@pytest.fixture
def solve(tmp_path):
    """Run a solver as the reference model does: alone, beside `task/`."""

    def run(solver, files):
        work = tmp_path / "work"
        (work / "task").mkdir(parents=True, exist_ok=True)
        for name, path in files.items():
            shutil.copyfile(path, work / "task" / name)
        output = subprocess.check_output([sys.executable, "-I", "-c", solver], cwd=work, text=True)
        [line] = output.splitlines()
        assert line.startswith("ANSWER: ")
        return line.removeprefix("ANSWER: ")

    return run
