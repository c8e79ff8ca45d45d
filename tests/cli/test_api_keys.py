"""No command gives OpenRouter's key to another server."""

import pytest

from nxrev.main import invoke
from nxrev_runner.sandbox.docker.engine import client_environment
from support.upstream import MODEL, HttpError, Upstream


@pytest.fixture(autouse=True)
def openrouter_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-0123456789abcdef")
    monkeypatch.delenv("NXREV_API_KEY", raising=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [f"sweep --model {MODEL} --task demo --dry-run", f"doctor --live --model {MODEL}"]
)
def test_another_server_gets_no_key_and_its_401_names_the_variable(command, capsys):
    with Upstream(HttpError(401)) as upstream:
        invoke([*command.split(), "--base-url", upstream.url])
    assert upstream.keys_seen == {None}
    assert ("NXREV_API_KEY" in capsys.readouterr().err) == bool(upstream.requests)


def test_docker_gets_neither_key(monkeypatch):
    monkeypatch.setenv("NXREV_API_KEY", "sk-other")
    assert not {"OPENROUTER_API_KEY", "NXREV_API_KEY"} & set(client_environment())
