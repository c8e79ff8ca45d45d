import pytest

from nxrev_core.errors import UsageError
from nxrev_runner.agents.opencode import OpenCode
from nxrev_runner.sandbox import choose_backend
from nxrev_runner.sandbox.docker import DockerBackend
from nxrev_runner.sandbox.docker.services import loopback_addresses
from nxrev_runner.sandbox.local import machine


@pytest.fixture
def apparmor(tmp_path, monkeypatch):
    """A machine like Ubuntu 24.04: the switch is on, and bubblewrap is refused."""
    (tmp_path / "switch").write_text("1\n")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setattr(machine, "_APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr(machine, "bwrap", lambda: str(tmp_path / "bwrap"))
    return tmp_path / "bwrap"


def test_doctor_gives_a_profile_where_apparmor_blocks_bubblewrap(apparmor):
    cause, remedy = choose_backend("local", print).checks()

    assert not cause.ok and "AppArmor" in cause.detail
    assert f'profile nxrev-bwrap "{apparmor}" flags=(unconfined) {{\n  userns,\n}}' in remedy.detail


def test_auto_falls_back_to_docker_and_says_why(apparmor, monkeypatch):
    monkeypatch.setattr(DockerBackend, "obstacle", lambda _: None)
    said = []

    assert choose_backend("auto", said.append).name == "docker"
    assert "AppArmor" in said[0]


def test_auto_names_both_obstacles_when_nothing_works(apparmor, monkeypatch):
    monkeypatch.setattr(DockerBackend, "obstacle", lambda _: "no engine")

    with pytest.raises(UsageError, match=r"local: AppArmor.*docker: no engine"):
        choose_backend("auto", print)


def test_only_the_agents_that_will_run_are_installed(monkeypatch):
    monkeypatch.setattr(OpenCode, "missing_packages", lambda _: ["npm"])
    monkeypatch.setattr(OpenCode, "install", lambda *_: pytest.fail("it was downloaded"))

    assert "npm" in choose_backend("local", print, ["opencode"]).obstacle()
    assert "python" in choose_backend("local", print, ["loop"]).prepare()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://127.0.0.2:8000/v1", {("127.0.0.2", 8000): ("127.0.0.2", 8000)}),
        ("https://LOCALHOST/v1", {("127.0.0.1", 443): ("localhost", 443)}),
        ("http://0.0.0.0:81", {("127.0.0.1", 81): ("0.0.0.0", 81)}),
        ("http://[::1]:81", {("::1", 81): ("::1", 81)}),
        ("user:word@localhost:3128", {("127.0.0.1", 3128): ("localhost", 3128)}),
        ("https://openrouter.ai/api/v1", {}),
        ("http://192.0.2.1:8000", {}),
    ],
)
def test_a_loopback_address_means_the_host(url, expected):
    assert loopback_addresses([url]) == expected
