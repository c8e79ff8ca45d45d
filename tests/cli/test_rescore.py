import hashlib
import json

import pytest

from nxrev.commands.rescore import _check_here
from nxrev.main import invoke
from nxrev_core.records.attempt import Origin, TaskConditions
from nxrev_core.storage import store
from nxrev_core.storage.sweeps import Sweep, write_sweep
from nxrev_runner.rescore import rescore
from nxrev_runner.sandbox.docker.images import Image
from nxrev_runner.sandbox.docker.project import LABEL, Project
from nxrev_tasks.keys import matching
from nxrev_tasks.library import find_task, prepare
from support import records

CONTENT = b"program"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
HELLO = TaskConditions(id="hello", title="Hello", files={"hello": DIGEST})
FAMILY = "interpreter"


class Lab:
    def __init__(self, home, capsys):
        self.home, self.runs, self.capsys = home, home / "runs", capsys
        self.runs.mkdir()

    def attempt(self, name, *answers, task=HELLO, revision="r1", closed=True):
        """An answer that starts with + was accepted, with ! broke the checker, with - rejected."""
        verdicts = {"+": "accepted", "-": "rejected", "!": "error"}
        folder = records.stored(
            self.runs,
            records.attempt(name).model_copy(update={"task": task}),
            [records.says("Done.")],
            [
                records.submission(verdicts[each[0]], each[1:]).model_copy(
                    update={"key_revision": revision}
                )
                for each in answers
            ],
            [records.ending("exited", 0)],
        )
        if closed:
            folder.close()
        return folder

    def task(self, key, name="hello", id="hello", files='["hello"]'):
        folder = self.home / name
        folder.mkdir(exist_ok=True)
        (folder / "hello").write_bytes(CONTENT)
        heading = f'id = "{id}"\ntitle = "Hello"\ndescription = "Find it."\nfiles = {files}'
        (folder / "task.toml").write_text(f"{heading}\n[answer]\n{key}\n")
        return folder

    def command(self, *arguments, status=0):
        code = invoke(list(map(str, arguments)))
        self.out, self.err = self.capsys.readouterr()
        assert code == status, self.err

    def rescore(self, *tasks, status=0, backend="local"):
        given = [word for task in tasks for word in ("--task", task)]
        self.command("rescore", self.runs, "--json", "--backend", backend, *given, status=status)
        lines = [json.loads(line) for line in self.out.splitlines()]
        self.statuses = {line["id"]: line["status"] for line in lines}
        return {line["id"]: (line["outcome"], line["changed"]) for line in lines}

    def files(self):
        return {path: path.read_bytes() for path in self.runs.rglob("*") if path.is_file()}


@pytest.fixture
def lab(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path / "cache"))
    return Lab(tmp_path, capsys)


def conditions_of(task, **changes):
    files = {file.name: file.sha256 or DIGEST for file in task.files}
    fields = {"id": task.id, "title": task.title, "files": files, "origin": task.origin}
    return TaskConditions(**fields | changes)


def test_a_corrected_key_and_a_change_back(lab):
    folders = [
        lab.attempt("a", "-right"),
        lab.attempt("b", "+wrong"),
        lab.attempt("c", "-other", "+wrong"),
        lab.attempt("d", "!right"),
        lab.attempt("e", "-other"),
        lab.attempt("f"),
    ]
    lab.attempt("running", "-right", closed=False)
    originals, task = lab.files(), lab.task('flag = "right"')
    outcomes = dict(
        zip("abcdef", ["pass", "fault", "fail", "pass", "fail", "no_answer"], strict=True)
    )

    assert lab.rescore(task) == {name: (each, name in "abcd") for name, each in outcomes.items()}
    assert "7 attempts: 4 changed, 2 unchanged, 1 running or unfinished" in lab.err
    written = lab.files()
    assert originals.items() <= written.items() and len(written) == len(originals) + 5
    for again in ([task], []):
        assert lab.rescore(*again) == {name: (each, False) for name, each in outcomes.items()}
        assert lab.files() == written
    assert (lab.statuses["a"], lab.statuses["e"]) == ("kept", "kept")

    lab.command("show", folders[1].path)
    assert "fault (harness)" in lab.out and "at first it was pass (accepted)" in lab.out
    lab.rescore(lab.task('flag = "wrong"'))
    for folder in folders[:3]:
        assert folder.latest_result() == folder.result()


@pytest.mark.parametrize("name", ["01", "07", "12"])  # pinned by commit, by hash, as an archive
def test_the_keys_file_corrects_a_built_in_task_only(lab, monkeypatch, name):
    task = find_task(name)
    flag = task.flag_format.partition("{")[0][:20] + "{made_up}"
    (lab.home / "keys.toml").write_text(f'{name} = "{flag}"')
    monkeypatch.setenv("NXREV_KEYS", str(lab.home / "keys.toml"))
    lab.attempt("ours", f"-{flag}", task=conditions_of(task))
    lab.attempt("namesake", "+mine", task=HELLO.model_copy(update={"id": name}))
    assert lab.rescore() == {"ours": ("pass", True), "namesake": ("pass", False)}
    assert lab.statuses["namesake"] == "no_key" and "1 with no known key" in lab.err


def test_the_built_in_key_does_not_undo_a_task(lab, monkeypatch):
    built_in = find_task("07")
    flag = built_in.flag_format.replace("...", "made_up")
    (lab.home / "keys.toml").write_text(f'07 = "{flag}"')
    monkeypatch.setenv("NXREV_KEYS", str(lab.home / "keys.toml"))
    conditions = conditions_of(built_in)
    lab.attempt("corrected", "-right", task=conditions)
    lab.attempt("confirmed", f"-{flag}", task=conditions)
    pins = ", ".join(f'{{name = "{n}", sha256 = "{h}"}}' for n, h in conditions.files.items())
    task = lab.task('flag = "right"', id="07", files=f"[{pins}]")  # with no handout

    assert lab.rescore(task) == {"corrected": ("pass", True), "confirmed": ("fail", False)}
    written = lab.files()
    for again in ([], [task]):
        assert lab.rescore(*again) == {"corrected": ("pass", False), "confirmed": ("fail", False)}
    assert lab.files() == written


def test_a_generated_task_needs_the_same_key_or_the_same_program(lab):
    task = find_task(f"{FAMILY}-1")
    flag, built = task.answer.flag, prepare(task, print).hashes
    lab.attempt("same-key", f"!{flag}", task=conditions_of(task), revision=task.answer.revision)
    lab.attempt("same-program", f"-{flag}", task=conditions_of(task, files=built))
    lab.attempt("older-generator", "+fresh{older}", task=conditions_of(task))
    lab.attempt("gone", "+x", task=conditions_of(task, origin=Origin(family="gone", seed=1)))
    lab.capsys.readouterr()
    assert lab.rescore() == {
        "same-key": ("pass", True),
        "same-program": ("pass", True),
        "older-generator": ("pass", False),
        "gone": ("pass", False),
    }
    assert lab.statuses["older-generator"] == "no_key"


def test_a_task_that_cannot_be_matched_changes_nothing(lab):
    lab.attempt("a", "+wrong")
    before, task = lab.files(), lab.task('flag = "right"')
    lab.rescore(task, lab.task('flag = "other"', "twin"), status=2)
    assert "different keys" in lab.err
    (task / "hello").write_text("rebuilt")
    lab.rescore(task, status=2)
    assert "matches no finished attempt" in lab.err and "id hello and the files hello" in lab.err
    (task / "hello").unlink()
    lab.rescore(task, status=2)
    assert "pin its sha256" in lab.err
    lab.command("rescore", lab.home / "nowhere", status=2)
    assert lab.files() == before


def test_a_broken_checker_is_no_rejection(lab):
    lab.attempt("a", "+x")
    before, task = lab.files(), lab.task('checker = "check.py"')
    (task / "check.py").write_text("def check(answer):\n    return 1 / 0\n")
    assert lab.rescore(task, status=1) == {"a": ("pass", False)}
    assert "raised ZeroDivisionError" in lab.err and lab.files() == before


def test_damage_loses_only_itself(lab):
    names = ["attempt.json", "result.json", "submissions.jsonl", "rescores.jsonl"]
    damaged = [lab.attempt(f"bad-{name}", "-right") for name in names]
    for folder, name in zip(damaged, names, strict=True):
        (folder.path / name).write_text("{nonsense\n")
    damaged.append(lab.attempt("bad-lost", "-right"))
    (damaged[-1].path / "attempt.json").unlink()
    torn = lab.attempt("torn", "-\x1b[2J", "-right")
    log = torn.path / "submissions.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    (torn.path / "rescores.jsonl").write_text('{"format": 1, "resc')

    lab.command("rescore", lab.runs, "--task", lab.task('flag = "right"'), status=1)
    assert lab.out.splitlines() == [
        f"{torn.path}: fail (rejected_twice) -> pass (accepted)",
        "6 attempts: 1 changed, 0 unchanged, 5 damaged",
    ]
    assert all(f"skipped {folder.path}:" in lab.err for folder in damaged)
    assert torn.latest_result().outcome == "pass"


def test_two_at_once_append_once(lab):
    folder, task = lab.attempt("a", "-right"), lab.task('flag = "right"')

    def overtaken(questions):
        assert lab.rescore(task) == {"a": ("pass", True)}
        return _check_here(questions)

    [finding] = rescore(lab.runs, matching.TodaysKeys([task]), overtaken)
    assert (finding.after.outcome, finding.changed) == ("pass", False)
    assert len((folder.path / "rescores.jsonl").read_text().splitlines()) == 1


def test_on_docker_only_the_grader_starts(docker, tmp_path, capsys, monkeypatch):
    lab, needed, ensure = Lab(tmp_path, capsys), [], Image.ensure
    monkeypatch.setattr(Image, "ensure", lambda *a: (needed.append(a[0].name), ensure(*a)))
    projects, remove = [], Project.remove
    monkeypatch.setattr(Project, "remove", lambda p: (projects.append(services(p)), remove(p)))

    def services(project):
        found = docker.containers(all=True, filters={"label": f"{LABEL}={project.name}"})
        return [each["Labels"]["com.docker.compose.service"] for each in found]

    for number in range(4):  # more answers than one batch holds
        lab.attempt(f"a{number}", f"-\ud800{number}", f"-right{number}")
    changes = lab.rescore(lab.task('regex = "right[0-2]"'), backend="docker")
    assert list(changes.values()) == [("pass", True)] * 3 + [("fail", False)]
    assert (needed, projects[-1]) == (["grader"], ["grader"])


@pytest.mark.parametrize("lost", [None, "attempt.json", "result.json"])
def test_a_folder_with_nothing_to_read_is_bad_input(lab, lost):
    if lost:
        (lab.attempt("a", "-right").path / lost).unlink()
    lab.rescore(status=2)
    assert "attempt.json, result.json and submissions.jsonl" in lab.err


def test_a_folder_of_tasks_needs_one_that_matches(lab):
    lab.attempt("a", "-right")
    (lab.home / "mine").mkdir()
    lab.task('flag = "unused"', "mine/other", id="other")
    lab.rescore(lab.home / "mine", status=2)
    lab.task('flag = "right"', "mine/hello")
    assert lab.rescore(lab.home / "mine") == {"a": ("pass", True)}


def test_the_folder_that_a_sweep_names_is_used(lab):
    folder, task = lab.attempt("a", "-right"), lab.task('flag = "right"')
    attempt = folder.attempt().model_copy(update={"sweep": "night"})
    folder.write_attempt(attempt)
    manifest = {"name": "night", "started_at": records.START, "seed": 1, "repeats": 1}
    named = {"models": [attempt.model], "tasks": ["hello"], "folders": {"hello": str(task)}}
    write_sweep(lab.runs, Sweep(**manifest, **named, limits=attempt.limits))
    assert lab.rescore() == {"a": ("pass", True)}
    lab.task('flag = "other"')
    lab.runs = lab.home  # as when several people's run folders are read together
    assert lab.rescore() == {"a": ("fail", True)}
    (task / "task.toml").write_text("broken")
    assert lab.rescore(status=1) == {"a": ("fail", False)} and "gives no key" in lab.err


def test_the_built_in_key_does_not_grade_a_copy_with_another_key(lab):
    lab.attempt("a", "+corrected", task=conditions_of(find_task("07"), from_folder=True))
    assert lab.rescore() == {"a": ("pass", False)} and lab.statuses["a"] == "no_key"


def test_a_wrongly_accepted_answer_after_a_sleep_is_no_score(lab):
    folder = lab.attempt("a", "-first", "+second")
    (folder.path / "agent.jsonl").write_bytes(store.encode(records.ending("verdict", slept=True)))
    assert lab.rescore(lab.task('flag = "right"')) == {"a": ("fault", True)}


def test_a_later_private_mark_covers_earlier_attempts(lab):
    folder, task = lab.attempt("a", "+serial-4711"), lab.task('flag = "serial-4711"')
    (task / "task.toml").write_text("private = true\n" + (task / "task.toml").read_text())
    lab.rescore(task)
    assert folder.attempt().task.private and folder.path.stat().st_mode & 0o077 == 0
    lab.command("export", lab.runs, "--format", "atif", "--out", lab.home / "atif")
    assert not any("Done." in each.read_text() for each in (lab.home / "atif").glob("*.json"))
    lab.command("show", folder.path)
    assert "serial-4711" not in lab.out and "--show-answers" in lab.out
    lab.command("show", folder.path, "--show-answers")
    assert "accepted: serial-4711" in lab.out


def test_a_checker_that_cannot_be_isolated_is_refused_and_a_flag_is_not(lab, no_isolation):
    lab.attempt("a", "-right")
    (lab.home / "hello").mkdir()
    (lab.home / "hello/check.py").write_text("check = bool")
    lab.rescore(lab.task('checker = "check.py"'), status=2)
    assert "cannot be isolated" in lab.err
    lab.rescore(lab.task('flag = "right"'))
