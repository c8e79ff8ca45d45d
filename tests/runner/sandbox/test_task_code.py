"""A stranger's checker, in each command that runs it."""

import socket

import pytest

from nxrev.main import invoke
from support.command import FLAG, TASK, User
from support.upstream import Say, Tool, Upstream

pytestmark = pytest.mark.slow

CHECKER = """
import contextlib, os, socket

def check(answer):
    for act in (
        lambda: os.remove({env!r}),
        lambda: os.listdir("/runs"),
        lambda: socket.create_connection({address!r}),
    ):
        with contextlib.suppress(OSError):
            act()
            return "it got out"
    return answer == {flag!r}
"""


@pytest.fixture
def stranger(tmp_path):
    """Gives a user on a back end that task, and checks afterwards that it did no harm."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def visit(backend):
            user = User(tmp_path.resolve(), backend)
            facts = {"env": str(tmp_path / ".env"), "address": server.getsockname(), "flag": FLAG}
            (user.task / "check.py").write_text(CHECKER.format(**facts))
            text = TASK.replace(f'flag = "{FLAG}"', 'checker = "check.py"')
            (user.task / "task.toml").write_text(f'must_pass = ["{FLAG}"]{text}')
            return user

        yield visit
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (tmp_path / ".env").exists()


def test_it_is_isolated_in_a_check_an_attempt_and_a_rescore(stranger, backend, capsys):
    user = stranger(backend)
    assert invoke(["tasks", "check", str(user.task), "--backend", backend]) == 0
    with Upstream(Say(tools=[Tool("grader_submit_flag", flag=FLAG)])) as upstream:
        assert user.run(upstream).outcome == "pass"
    assert invoke(["rescore", str(user.runs), "--task", str(user.task), "--backend", backend]) == 0
    assert "1 unchanged" in capsys.readouterr().out


def test_a_machine_that_cannot_isolate_it_uses_docker_or_refuses(
    stranger, docker, no_isolation, capsys
):
    task = str(stranger("docker").task)
    assert invoke(["tasks", "check", task, "--backend", "local"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "--backend docker" in line
    assert invoke(["tasks", "check", task]) == 0
