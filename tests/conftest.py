import os
from pathlib import Path

import pytest
from hypothesis import settings

from nxrev_grader import checking
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.docker.engine import Engine

pytest_plugins = ["support.proxy"]
E2E = Path(__file__).with_name("e2e")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_keys_of_the_developer(tmp_path_factory):
    empty = tmp_path_factory.mktemp("config") / "keys.toml"
    empty.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NXREV_KEYS", str(empty))
        patch.delenv("NXREV_GHIDRA_SERVER", raising=False)
        yield


@pytest.fixture(scope="session")
def docker():
    """A client of the engine, which has the images."""
    chosen = choose_backend("docker", print)
    if (obstacle := chosen.obstacle()) and os.environ.get("NXREV_TEST_DOCKER") != "required":
        pytest.skip(f"the docker back end cannot run here: {obstacle}")
    chosen.prepare()
    return Engine.find().api


@pytest.fixture(scope="session", params=["local", "docker"])
def backend(request):
    """The name of each back end in turn."""
    if request.param == "docker":
        request.getfixturevalue("docker")
    return request.param


@pytest.fixture
def no_isolation(tmp_path_factory, monkeypatch):
    """As on a Mac, this process cannot isolate a checker."""
    child = tmp_path_factory.mktemp("mac") / "child.py"
    child.write_text(checking._CHILD.read_text().replace("sys.platform", "'darwin'"))
    monkeypatch.setattr(checking, "_CHILD", child)
    checking.isolation_obstacle.cache_clear()
    yield
    checking.isolation_obstacle.cache_clear()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever starts a sandbox or a container is slow, and needs no mark of its own."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "docker" in item.fixturenames or parameters.get("backend") == "docker":
            item.add_marker(pytest.mark.engine)
        if item.path.is_relative_to(E2E) or {"backend", "docker"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
