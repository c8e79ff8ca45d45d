import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import nxrev
from nxrev import main
from nxrev.commands.run import run
from nxrev.main import invoke
from nxrev_core.records.limits import Limits
from nxrev_runner import sandbox
from nxrev_runner.sandbox.base import Check
from support.command import write_task

RUN = ["run", "--model", "reference", "--task", "hello"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    write_task(tmp_path / "hello")
    (write_task(tmp_path / "broken") / "task.toml").write_text("id = ")
    (write_task(tmp_path / "bare") / "hello").unlink()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ghidra"], "FILE"),
        (["ghidra", "hello", "absent"], "cannot read absent: No such file"),
        (["ghidra", "/dev/null"], "neither a file nor a folder"),
        (["rnu"], "Did you mean 'run'"),
        (["run", "--task", "demo"], "--model.*nxrev run --help"),
        ([*RUN, "--max-call", "3"], "--max-calls"),
        ([*RUN, "--max-calls", "many"], "--max-calls"),
        ([*RUN, "--max-calls", "0"], "at least 1"),
        ([*RUN, "--timeout", "nan"], "--timeout"),
        ([*RUN, "--backend", "cloud"], "local"),
        ([*RUN, "--base-url", "localhost"], "--base-url"),
        ([*RUN, "--model", ""], "no model id"),
        ([*RUN, "--model", "a\x1b[2J"], "no model id"),
        ([*RUN, "--model", "openai/gpt-5"], "OPENROUTER_API_KEY"),
        ([*RUN, "--task", "dmeo"], "did you mean demo"),
        ([*RUN, "--task", "broken"], "task.toml"),
        ([*RUN, "--task", "bare"], "hello is missing"),
        ([*RUN, "--runs", "hello/hello"], "--runs"),
        ([*RUN, "--runs", "x" * 300], "--runs"),
        ([*RUN, "--runs", "new/runs"], "no reference solver"),
        (["show", "nothing"], "no attempt"),
        (["show", "x" * 300], "no attempt"),
        (["show", "hello/hello"], "attempt.json"),
        (["shell", "--task", "dmeo"], "did you mean demo"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(tmp_path, capsys, arguments, words):
    before = set(tmp_path.rglob("*"))
    assert main.invoke(arguments) == 2
    out, err = capsys.readouterr()
    (line,) = err.splitlines()
    assert re.search(words, line)
    assert line.isprintable()
    assert (out, set(tmp_path.rglob("*"))) == ("", before)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nxrev", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pydantic", "httpx", "asyncio", "jinja2", "rich.console"}


def test_help_states_the_real_defaults(capsys):
    assert main.invoke(["run", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    for name in ("max_calls", "retry_calls", "max_failed_calls", "timeout"):
        stated = re.search(rf"--{name.replace('_', '-')} .*?\[default: (\d+)\]", shown)[1]
        assert int(stated) == getattr(Limits(), name)


def test_version(capsys):
    assert main.invoke(["--version"]) == 0
    assert re.fullmatch(r"nxrev \d+\.\d+\S*\n", capsys.readouterr().out)


def test_doctor_fails_when_no_back_end_works(monkeypatch, capsys):
    class Blocked:
        name = "local"

        def checks(self):
            return [Check("sandbox", False, "no namespaces; allow them")]

    monkeypatch.setattr(sandbox, "all_backends", lambda *_: [Blocked()])
    assert main.invoke(["doctor"]) == 2
    assert capsys.readouterr().err == "nxrev: no back end works here: no namespaces; allow them\n"


def test_the_api_takes_the_commands_options():
    options = set(inspect.signature(run).parameters) - {"as_json", "show_answers"}
    assert set(inspect.signature(nxrev.run).parameters) == options


def test_the_api_raises_for_bad_input_from_any_thread():
    with ThreadPoolExecutor() as pool, pytest.raises(nxrev.UsageError, match="no back end"):
        pool.submit(nxrev.run, model="reference", task="demo", backend="cloud").result()


@pytest.mark.parametrize(
    "command", ["audit", "review", "report", "export --format csv --out a.csv", "audit . --task"]
)
def test_an_unknown_users_home_is_a_path_like_any_other(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert invoke([*command.split(), "~nobody-at-all/runs"]) == 2
    assert "~nobody-at-all" in capsys.readouterr().err
