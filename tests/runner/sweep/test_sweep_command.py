"""The command over the real services. A stand-in for the agent makes one call and leaves."""

import asyncio
import hashlib
import os
import signal
import threading
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx
import pytest

from nxrev.main import invoke
from nxrev_core.storage.store import append
from nxrev_core.storage.sweeps import read_entries, read_sweep
from nxrev_runner.agents.opencode import OpenCode
from nxrev_runner.agents.tools import Toolset
from nxrev_runner.attempt.services import Harness
from nxrev_runner.sandbox.base import BoxHealth, Exit
from nxrev_runner.sweep.config.request import request_from
from nxrev_runner.sweep.scheduling import driver, schedule
from support.command import KEY, command_line, descendants, write_task
from support.in_process import services_in_process
from support.records import submission
from support.upstream import MODEL, HttpError, Say, Upstream

pytestmark = pytest.mark.slow


class OneCall:
    decompiler_version, decompiler_tools = "none", ()

    def __init__(self, socket):
        self.socket = socket

    async def run_agent(self, token):
        transport = httpx.AsyncHTTPTransport(uds=str(self.socket), verify=False)
        async with httpx.AsyncClient(transport=transport, timeout=60) as client:
            await client.post(
                "http://proxy/v1/chat/completions",
                headers={"Authorization": f"Bearer {token}"},
                json={"messages": [{"role": "user", "content": "Go."}], "stream": True},
            )
        yield Exit(0, "")

    def health(self):
        return BoxHealth()

    async def failure(self):
        await asyncio.Event().wait()


@pytest.fixture
def upstream():
    with Upstream(models=(MODEL, "test/other")) as server:
        yield server


@pytest.fixture
def sweep(sweep_with_children):
    with services_in_process():
        yield sweep_with_children


@pytest.fixture
def sweep_with_children(tmp_path, monkeypatch, capsys, upstream):
    @asynccontextmanager
    async def box(harness, *_):
        yield OneCall(harness.services.proxy_socket.with_name("proxy") / "socket")

    monkeypatch.setattr(Harness, "box", box)
    monkeypatch.setattr(OpenCode, "launch", lambda _, attempt, token, tools: token)
    monkeypatch.setattr(Toolset, "required", ())
    monkeypatch.setattr(schedule, "BACK_OFF_SECONDS", (0.01, 0.02))
    monkeypatch.setattr(schedule, "STAGGER_SECONDS", 0)
    monkeypatch.delenv("NXREV_API_KEY", raising=False)
    monkeypatch.chdir(write_task(tmp_path / "hello").parent)

    def run(options="", what=f"--model {MODEL} --task hello --name n"):
        where = f"--backend local --jobs 1 --base-url {upstream.url}"
        status = invoke(f"sweep {where} {what} {options}".split())
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def causes():
    entries = sorted(read_entries(Path("runs"), pytest.fail), key=lambda e: e.attempt.started_at)
    return [entry.result.cause for entry in entries]


def test_faults_are_bounded_kept_and_run_again_under_the_same_conditions(sweep, upstream):
    upstream.steps = [HttpError(400)]
    assert (sweep()[0], causes()) == (1, ["provider"] * 3)
    seed = read_sweep(Path("runs"), "n").seed
    status, said = sweep("--max-calls 7 --model test/other")
    assert status == 2
    assert "model test/other is new; max_calls was 30, is now 7" in said
    upstream.steps = [Say("No idea.")]
    status, said = sweep("--resume", what="")
    assert (status, causes()[3:]) == (0, ["stopped"])
    assert f"seed {seed}" in said
    began = {each.attempt.sweep_started_at for each in read_entries(Path("runs"), pytest.fail)}
    assert began == {read_sweep(Path("runs"), "n").started_at}
    assert "test/model 0 0 1 0 3 100 20 $0.0010" in said
    Path("hello/hello").write_text("Rebuilt.")
    assert "the files of task hello changed" in sweep()[1]


def test_variants_have_cells_rows_and_conditions_of_their_own(sweep, upstream, monkeypatch):
    Path("p.j2").write_text("Solve {{ task.title }}.")
    variants = "{name = 'Base'}, {name = 'cold', temperature = 0, prompt = 'p.j2'}"
    Path("s.toml").write_text(f"variants = [{variants}]")
    what = f"s.toml --model {MODEL} --task hello --name n --repeats 2"
    status, said = sweep("--max-total-cost 0.0015", what)
    assert status == 1
    assert "test/model [Base] 0 0 1 1" in said and "test/model [cold] 0 0 1 1" in said
    assert sweep("--decompiler native", what)[0] == 1
    status, said = sweep("--decompiler none", what)
    assert (status, "(decompiler was native, is now none)" in said) == (2, True)
    Path("p.j2").write_text("Solve it.")
    assert "(test/model [cold]: prompt was " in sweep(what=what)[1]
    with monkeypatch.context() as patch:
        patch.setattr(OneCall, "decompiler_version", "newer")
        status, said = sweep("--resume --max-total-cost 1", what="")
    assert (status, len(upstream.requests)) == (2, 2)
    assert "other conditions (decompiler version was none, is now newer" in said
    assert sweep("--resume", what="")[0] == 0
    entries = list(read_entries(Path("runs"), pytest.fail))
    found = [(e.result.variant, e.attempt.condition.temperature) for e in entries]
    assert sorted(found) == [("Base", None)] * 2 + [("cold", 0)] * 2


def test_a_named_server_may_move_and_no_other(sweep, upstream):
    with Upstream() as moved:
        for name, options, status in (("a", "", 2), ("b", "--server-name lab", 0)):
            what = f"--model {MODEL} --task hello --repeats 2 --name {name} {options}"
            sweep("--max-total-cost 0.0005", what)
            assert sweep(f"--max-total-cost 1 --base-url {moved.url}", what)[0] == status
        assert len(moved.requests) == 1


def test_the_cap_stops_it_and_counts_earlier_invocations(sweep):
    assert sweep("--repeats 3 --max-total-cost 0.0005")[0] == 1
    status, said = sweep("--repeats 3 --max-total-cost 0.0015")
    assert (status, causes()) == (1, ["stopped"] * 2)
    assert "cost cap is spent" in said


@pytest.mark.parametrize("what", ["--resume", f"--model {MODEL} --task hello --name n --repeats 3"])
def test_a_resume_keeps_the_cap(sweep, what):
    sweep("--repeats 3 --max-total-cost 0.0005")
    status, said = sweep(what=what)
    assert (status, causes()) == (1, ["stopped"])
    assert "keeps its cost cap of $0.0005" in said


@pytest.mark.parametrize(
    "damage",
    [
        {"result.json": "{"},
        {"attempt.json": "{"},
        {"rescores.jsonl": "{\n"},
        {"calls.jsonl": None},
        {"attempt.json": None, "calls.jsonl": None},
        {"attempt.json": None, "result.json": None},
        {"result.json": None, "calls.jsonl": "{\n"},
    ],
    ids=str,
)
def test_a_damaged_attempt_still_counts_against_the_cap(sweep, upstream, damage):
    sweep("--repeats 2 --max-total-cost 0.001")
    (folder,) = Path("runs").glob("test--model/*/*")
    for name, junk in damage.items():
        file = folder / name
        if junk is None:
            file.unlink()
        else:
            file.write_text(junk + (file.read_text() if file.exists() else ""))
    status, said = sweep("--repeats 2")
    assert (status, len(upstream.requests)) == (1, 1)
    assert "cost cap is spent" in said


@pytest.mark.parametrize("damaged", ["result.json", "attempt.json"])
def test_a_damaged_attempt_of_an_earlier_sweep_does_not(sweep, upstream, damaged):
    sweep(what=f"--model {MODEL} --task hello --name earlier")
    (folder,) = Path("runs").glob("test--model/*/*")
    (folder / damaged).write_text("{")
    folder.rename(folder.with_name("20200101T000000-abcdef"))
    assert (sweep("--max-total-cost 0.001")[0], len(upstream.requests)) == (0, 2)


@pytest.mark.parametrize(
    ("second", "totals"),
    [
        (Say("No idea.", usage=None), "not reported not reported not reported"),
        (Say("No idea."), "at least 100 at least 20 at least $0.0010"),
    ],
)
def test_usage_that_is_not_reported_is_not_shown_as_zero(sweep, upstream, second, totals):
    upstream.steps = [Say("No idea.", usage=None), second]
    _, said = sweep("--repeats 2")
    assert "0 failed; tokens not reported, cost not reported" in said
    assert f"test/model 0 0 2 0 0 {totals}" in said


def test_a_slow_attempt_holds_back_none_of_a_shared_cap(sweep, upstream):
    def last(_):
        gate.set()
        return Say("No idea.")

    gate = threading.Event()
    upstream.steps = [Say("Slow.", gate=gate), Say("Dear.", cost=0.6), last]
    status, _ = sweep("--repeats 3 --jobs 2 --max-total-cost 1 --timeout 30")
    assert (status, causes()) == (0, ["stopped"] * 3)


def test_429s_lower_the_parallelism(sweep, upstream):
    upstream.steps = [HttpError(429, retry_after=0), Say("No idea.", delay=1)]
    status, said = sweep("--repeats 2 --jobs 2")
    assert (status, causes()) == (0, ["stopped"] * 2)
    assert "test/model is rate-limited; running 1 of its attempts at a time" in said


def test_a_key_that_is_revoked_stops_it(sweep, upstream, monkeypatch):
    def revoke(_):
        upstream.key = "another"
        return Say("No idea.")

    monkeypatch.setenv("NXREV_API_KEY", KEY)
    upstream.steps = [revoke]
    status, said = sweep("--repeats 3")
    assert (status, sorted(causes())) == (1, ["account", "stopped"])
    assert "set a valid key as NXREV_API_KEY" in said


def test_a_pass_that_rescore_made_a_fault_is_run_again(sweep):
    sweep()
    (entry,) = read_entries(Path("runs"), pytest.fail)
    append(entry.folder.path / "submissions.jsonl", submission("accepted", "test{wrong}"))
    status, said = sweep()
    assert (status, causes()) == (1, ["stopped"])  # a mismatch is neither counted nor run again
    assert "submissions.jsonl was changed or added" in said and "test/model 0 0 0 1" in said
    entry.folder.close()
    (entry.folder.path / "audit.json").unlink()
    assert (sweep()[0], causes()) == (0, ["accepted"])
    assert invoke(["rescore", "--task", "hello"]) == 0
    assert (sweep()[0], causes()) == (0, ["harness", "stopped"])


def test_spent_credit_stops_all(sweep, upstream):
    upstream.steps = [HttpError(402, "Insufficient credits")]
    status, said = sweep("--repeats 3")
    assert (status, causes()) == (1, ["account"])
    assert "test/model 0 0 0 3 1" in said


def test_slips_hold_up_nothing_and_can_be_corrected(sweep):
    status, said = sweep("--model test/otehr --task nosuch")
    assert (status, causes()) == (1, ["stopped"])
    assert "unknown model test/otehr" in said and "unknown task 'nosuch'" in said
    assert (sweep("--model test/other")[0], causes()) == (0, ["stopped"] * 2)


def test_nothing_to_run_leaves_nothing(sweep):
    assert sweep(what="--model test/otehr --task hello")[0] == 2
    assert not Path("runs").exists()


def test_dead_services_are_started_again(sweep_with_children, upstream):
    def kill_grader(_):
        for pid in descendants(os.getpid()):
            if "nxrev_grader" in command_line(pid) and str(home) in command_line(pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return Say(end="stall")

    home = Path.cwd()
    upstream.steps = [kill_grader, Say("No idea.")]
    assert (sweep_with_children()[0], causes()) == (0, ["harness", "stopped"])


def test_a_full_disk_stops_it(sweep, monkeypatch):
    monkeypatch.setattr(driver, "MIN_FREE_BYTES", 1 << 60)
    status, said = sweep()
    assert (status, causes()) == (1, [])
    assert "is full" in said


def test_a_dry_run_estimates_and_creates_nothing(sweep, upstream):
    status, said = sweep("--dry-run --model reference")
    assert (status, upstream.requests, Path("runs").exists()) == (0, [], False)
    assert "about $0.9900 (today's prices, and a guess" in said
    assert "reference (scripted)" in said
    sweep()
    assert "about $0.1400" in sweep("--dry-run --name next --repeats 1000")[1]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("repeat = 2", "unknown key repeat (did you mean repeats"),
        ("[[models]]\nid = 'a'\nlable = 'b'", "unknown key lable (did you mean label"),
        ("[[models]]\nid = 'a'\ntasks = ['b']", "move it above"),
        ("repeats = 0", "repeats must be a whole number"),
        ("name = '../x'", "name must be"),
        ("models = ['a', {id = 'a', providers = 'b'}]", "give each a label"),
    ],
)
def test_a_bad_file_is_explained(sweep, text, problem):
    Path("s.toml").write_text(text)
    status, said = sweep(what="s.toml")
    assert status == 2
    assert problem in said


def test_a_file_as_windows_saves_it_finds_folders_beside_it(tmp_path):
    folder, file = write_task(tmp_path / "hello"), tmp_path / "s.toml"
    file.write_bytes(b"\xef\xbb\xbftasks = ['hello', 7]\r\nmodels = ['a']\r\nrepeats = 2\r\n")
    request = request_from(file, repeats=5)
    assert (request.tasks, request.repeats) == ((str(folder), "7"), 5)


def test_the_example_is_a_sweep():
    request = request_from(Path(__file__).parents[3] / "examples/maru6.toml")
    assert (request.tasks, request.models[0].providers) == (("maru6",), ("openai",))


def test_at_the_cap_the_only_advice_is_to_raise_it(sweep, upstream):
    upstream.steps = [Say("No idea.")]
    _, said = sweep("--repeats 2 --max-total-cost 0.0005")
    assert "--resume --name n` with a higher --max-total-cost" in said
    assert "again in" not in said and "the same command" not in said


def test_a_folder_of_tasks_keeps_its_name_through_a_resume(sweep):
    Path("mine/broken").mkdir(parents=True)
    Path("mine/broken/task.toml").write_text("id =")
    Path("hello").rename("mine/hello")
    what = f"--model {MODEL} --task mine --name n --repeats 2 --max-total-cost 0.0005"
    assert "left out:" in sweep(what=what)[1]
    assert "sweep n, mine:" in sweep("--resume --max-total-cost 1", what="")[1]
    assert [each.attempt.task.suite for each in read_entries(Path("runs"), print)] == ["mine"] * 2


def test_what_bars_one_model_stops_only_that_model(sweep, upstream):
    refusal = HttpError(403, "This model is not available in your region.")
    upstream.steps = [lambda body: refusal if body["model"] == MODEL else Say("No idea.")]
    status, said = sweep("--model test/other --repeats 2")
    assert (status, sorted(causes())) == (1, ["provider", "stopped", "stopped"])
    assert "test/model cannot be used now" in said and "check the key" not in said


def test_a_variant_that_overflows_at_once_goes_on_with_its_other_tasks(sweep, upstream):
    overflow = HttpError(400, "This model's maximum context length is 4096 tokens.")
    upstream.steps = [overflow, Say("No idea.")]
    other = write_task(Path("small")) / "task.toml"
    other.write_text(other.read_text().replace('id = "hello"', 'id = "small"'))
    Path("s.toml").write_text("variants = [{name = 'hot', temperature = 1}, {name = 'base'}]")
    status, said = sweep("s.toml --task small")
    assert (status, causes()) == (1, ["harness", "stopped", "stopped", "stopped"])
    assert "task hello does not fit in the context of test/model [hot]" in said
    assert "their model or task cannot run" in said


def test_the_hash_of_a_towers_seed_comes_first_and_is_as_the_docs_say(sweep, upstream):
    upstream.steps = [Say("No idea.")]
    what = f"--model {MODEL} --task tower-1x1 --name n"
    assert "a dry run has no salt" in sweep("--dry-run", what)[1]
    _, said = sweep("", what)
    stored = read_sweep(Path("runs"), "n")
    expected = hashlib.sha256(f"{stored.seed_salt}:{stored.seed}".encode()).hexdigest()
    assert said.index(expected) < said.index(" attempt ")
    assert stored.seed_salt not in said
    assert expected in sweep("--dry-run", what)[1]
