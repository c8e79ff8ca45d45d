"""However an attempt is ended, it gets a record and leaves nothing running."""

import os
import shlex
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import nxrev
from nxrev_runner.agents.tools import DECOMPILE
from nxrev_runner.attempt import ending
from support.command import (
    KEY,
    command_line,
    descendants,
    docker_objects,
    docker_project,
    processes_of,
    wait_for,
)
from support.upstream import MODEL, Say, Tool, Upstream

SMALL = Path(__file__).parents[1] / "support/ghidra/small_server.py"


@contextmanager
def in_mid_call(user):
    """Yields the runner and its processes, and checks afterwards that they are all gone."""
    with (
        Upstream(Say(reasoning="Hmm. ", end="endless")) as upstream,
        user.start(*user.run_arguments(upstream)) as runner,
    ):
        wait_for(lambda: upstream.open_streams or runner.poll() is not None)
        assert upstream.open_streams, runner.communicate()
        processes, project = processes_of(runner), docker_project(runner)
        assert any(user.agent in command_line(pid) for pid in processes)
        yield runner, processes, upstream
        wait_for(lambda: not upstream.open_streams and not any(map(command_line, processes)))
        assert docker_objects(project) == ([], [])
        assert len(upstream.requests) == 1


def test_a_command_that_never_ends_is_ended_after_the_grace(user):
    sleep = f"sleep({10**6 + os.getpid()})"  # apart from that of a test beside this one
    forever = f"python3 -c 'import os, time; os.fork() or os.setsid(); time.{sleep}'"
    step = Say(tools=[Tool("bash", command=forever, timeout=10**9)])

    def sleepers():
        pids = (path.name for path in Path("/proc").glob("[0-9]*"))
        return [pid for pid in pids if command_line(pid).endswith(f"{sleep}\0")]

    with (
        Upstream(step) as upstream,
        user.start(*user.run_arguments(upstream, "--max-calls", 1)) as runner,
    ):
        wait_for(lambda: len(sleepers()) >= 2)
        processes = processes_of(runner)
        result = user.result_of(runner)

    assert (result.outcome, result.cause) == ("no_answer", "call_limit")
    assert list(user.folder.agent_log())[-1].trigger == "halted"
    assert result.time.tools > 14
    assert not sleepers()
    assert not any(map(command_line, processes))


def test_ctrl_c_however_often_records_interrupted(user_of_each_backend):
    user = user_of_each_backend
    user.environment["NXREV_API_KEY"] = KEY
    with in_mid_call(user) as (runner, processes, _):
        for pid in processes:
            with suppress(OSError):  # some have made themselves unreadable
                assert KEY.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
            assert KEY not in command_line(pid)

        def press():
            os.killpg(runner.pid, signal.SIGINT)
            return runner.poll() is not None

        wait_for(press)
        result = user.result_of(runner, status=130)
        assert not any(map(command_line, processes))

    assert (result.outcome, result.cause) == ("fault", "interrupted")
    assert [call.end for call in user.folder.calls()] == ["cancelled"]


def test_the_next_run_closes_the_record_of_a_killed_runner(user_of_each_backend):
    user = user_of_each_backend
    with in_mid_call(user) as (runner, _, spending):
        runner.kill()
        wait_for(lambda: not spending.open_streams)
        wait_for(lambda: [call.end for call in user.folder.calls()])
        assert not user.folder.finished

        # This run is itself refused: the last of the checks is the upstream's.
        with Upstream(models=["test/model-2"]) as upstream:
            refused = user.nxrev(*user.run_arguments(upstream))

    assert user.folder.result().cause == "interrupted"
    assert (refused.returncode, refused.stdout, upstream.requests) == (2, "", [])
    assert "did you mean test/model-2" in refused.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("backend", "module", "told"),
    [
        ("local", "nxrev_proxy", "the proxy died"),
        ("local", "nxrev_grader", "the grader died"),
        ("local", "nxrev_ghidra", "the box's ghidra part ended"),
        (
            "docker",
            "nxrev_proxy",
            "the proxy died",
        ),  # the box's containers have a test of their own
    ],
    indirect=["backend"],
)
def test_a_service_that_dies_is_a_fault_with_its_name(user_of_each_backend, module, told):
    user = user_of_each_backend
    with in_mid_call(user) as (runner, processes, _):
        named = [pid for pid in processes if f"\0-m\0{module}\0" in command_line(pid)]
        (service,) = [pid for pid in named if "bwrap" not in command_line(pid)]
        os.kill(service, signal.SIGKILL)
        result = user.result_of(runner, status=1)

    assert (result.outcome, result.cause) == ("fault", "harness")
    assert result.message.startswith(told)


@pytest.mark.parametrize(
    ("program", "reply", "cause", "message"),
    [
        ("/loop.py\0", Say("I give up."), "stopped", ""),
        ("/loop.py\0", Say(tools=[Tool("bash", command="true")]), "harness", "the agent"),
        ("\0-m\0nxrev_ghidra\0", Say(tools=[Tool("ghidra_overview")]), "harness", "the decompiler"),
        (SMALL.name, Say(tools=[Tool(DECOMPILE, name="main")]), "harness", "the decompiler"),
    ],
    ids=["agent", "agent with a tool", "decompiler", "external"],
)
def test_a_process_that_hangs_is_not_left_to_the_clock(
    user, monkeypatch, program, reply, cause, message
):
    earlier = set(descendants(os.getpid()))  # such as the box that other tests share

    def freeze(_):
        (pid,) = [
            pid
            for pid in set(descendants(os.getpid())) - earlier
            if program in command_line(pid) and "bwrap" not in command_line(pid)
        ]
        os.kill(pid, signal.SIGSTOP)
        return reply

    monkeypatch.chdir(user.home)
    if program == SMALL.name:
        words = [sys.executable, str(SMALL), "note.json", "{files}"]
        monkeypatch.setenv("NXREV_GHIDRA_SERVER", shlex.join(words))
    monkeypatch.setattr(ending, "HUNG_SECONDS", 10)
    with Upstream([freeze]) as upstream:
        result = nxrev.run(
            model=MODEL, task=user.task, backend="local", agent=user.agent, base_url=upstream.url
        )

    assert result.cause == cause
    assert (result.message or "").startswith(message)
