import os
import pty
import signal
import subprocess
import sys

from support.upstream import Upstream, model_entry


def test_a_model_without_tools_costs_nothing_and_leaves_nothing(user):
    with Upstream(models=[model_entry(supported_parameters=["max_tokens"])]) as upstream:
        refused = user.nxrev(*user.run_arguments(upstream))

    assert (refused.returncode, refused.stdout, upstream.requests) == (2, "", [])
    (line,) = refused.stderr.splitlines()
    assert "cannot call tools" in line
    assert not user.runs.exists()


def test_shell_passes_on_output_and_status(user_of_each_backend):
    user = user_of_each_backend
    command = "cat task/hello; echo oops >&2; exit 7"
    done = user.nxrev("shell", "--task", user.task, "--backend", user.backend, "-c", command)

    assert (done.returncode, done.stdout) == (7, "Nothing to see here.\n")
    assert done.stderr.endswith("oops\n")


def test_doctor_finds_the_back_ends_and_the_key(user, docker):
    done = user.nxrev("doctor")

    assert done.returncode == 0, done.stdout
    assert all(name in done.stdout.splitlines()[-1] for name in ("local", "docker"))
    assert "ok  API key" in done.stdout


def test_ctrl_c_in_the_shell_ends_only_the_command(user):
    keyboard, terminal = pty.openpty()
    arguments = ("shell", "--task", user.task, "--backend", user.backend)
    with subprocess.Popen(
        [sys.executable, "-m", "nxrev", *arguments], stdin=terminal, stdout=subprocess.PIPE
    ) as shell:
        try:
            os.write(keyboard, b"echo kept > note; echo started; sleep 600; echo survived\n")
            assert shell.stdout.readline().endswith(b"started\n")
            shell.send_signal(signal.SIGINT)
            os.write(keyboard, b"cat note\nexit\n")
            rest = shell.communicate(timeout=120)[0]
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)

    assert (shell.returncode, rest.replace(b"agent$ ", b"")) == (0, b"kept\n")
