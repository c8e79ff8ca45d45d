import base64
import io
import zipfile

import pytest

from nxrev.main import invoke
from nxrev_core.taskspec.answer import salted_hash
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.checks import check_task
from nxrev_tasks.checks.choosing import choose
from nxrev_tasks.library import prepare
from nxrev_tasks.writing import write_task

SECRET = "quiet_harbour_71"
FLAG = f"demo{{{SECRET}}}"
RAW = FLAG.encode()


def hashed(flag):
    return {"salt": "s", "sha256": salted_hash("s", flag)}


def checker(expression):
    return {"checker": f"def check(a):\n    return {expression}\n"}


def make(folder, key, content=b"\x7fELF", **keys):
    table = {"id": folder.name, "title": "T", "description": "D", "flag_format": "demo{...}"}
    write_task(table | keys | {"answer": key}, {"prog": content}, folder)
    return folder


@pytest.fixture
def faults(tmp_path):
    def of(key, content=b"\x7fELF", solved=None, **keys):
        folder = make(tmp_path / "t", key, content, solver=solved and "pass", **keys)
        found = check_task(load_task(folder), lambda *_: f"ANSWER: {solved}\n", print)
        assert SECRET not in repr(found)
        return "\n".join(found.faults)

    return of


def deflated(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", content * 9)
    return buffer.getvalue()


@pytest.mark.parametrize("key", [{"flag": FLAG}, hashed(FLAG)], ids=["plain", "hashed"])
@pytest.mark.parametrize(
    ("content", "how"),
    [
        (b"xx" + RAW + b"yy", "plainly"),
        (b"\0" + SECRET.encode() + b"\0", "plainly"),
        (b"Z" + base64.b64encode(RAW), "in base64"),
        (base64.b64encode(b"a" + RAW + b"b"), "in base64"),
        (base64.encodebytes(b"." * 50 + RAW), "in base64"),
        (b"f" + RAW.hex().upper().encode(), "in hex"),
        (", ".join(map(hex, RAW)).encode(), "in hex"),
        (b"\1" + FLAG.encode("utf-16-le"), "in UTF-16"),
        (FLAG.encode("utf-16-be"), "in UTF-16"),
        (deflated(RAW), "plainly in an archive"),
    ],
    ids=range(10),
)
def test_a_readable_answer_is_found(faults, key, content, how):
    assert f"readable {how} in the handout (prog)" in faults(key, content)


def test_the_description_is_searched_too(faults):
    assert "in hex in the description" in faults({"flag": FLAG}, description=f"See {RAW.hex()}.")


@pytest.mark.parametrize(
    ("key", "solved"),
    [
        ({"flag": FLAG}, None),
        (hashed(FLAG), None),
        (hashed(FLAG), FLAG),
        ({"regex": rf"(?i)demo\{{{SECRET}!?\}}"}, None),
        ({"regex": r"demo\{[qd]uiet_harbour_7[0-9]\}"}, FLAG),
        (checker(f"sorted(a) == sorted({FLAG!r})"), FLAG),
        ({"kakuro": "# 4/ 11/ #\n/7 . . 2/\n/10 . . ."}, "3 4 1 7 2"),
    ],
)
def test_a_sound_task_passes_though_it_has_a_decoy_or_other_answers(faults, key, solved):
    assert faults(key, b"demo{only_a_decoy}", solved) == ""


@pytest.mark.parametrize(
    ("key", "solved", "cause"),
    [
        (hashed(FLAG.replace("7", "8")), FLAG, "solver's answer is rejected"),
        ({"flag": "demo{abcd}"}, None, "short enough to guess"),
        (hashed("demo{1337}"), None, "short enough to guess"),
        (checker("a.startswith('demo{')"), None, "a made-up answer"),
        ({"regex": r"demo\{quiet_harbour.71\}"}, None, "any character in one"),
        ({"regex": r"demo\{quiet_harbour_71.*\}"}, None, "junk added"),
        ({"regex": r"demo\{[a-z]{5}_[a-z]{7}_\d\d\}"}, FLAG, "most of its places"),
        (checker(f"a.startswith({FLAG!r})"), FLAG, "junk after"),
        (checker(f"a.endswith({FLAG!r})"), FLAG, "junk before"),
        (checker(f"len(a) > 9 and {FLAG!r}.startswith(a)"), FLAG, "cut short"),
        (checker("a[0] == 'd' and int(a[5:-1]) == 1"), FLAG, "decide every answer"),
    ],
)
def test_a_weak_key_is_named(faults, key, solved, cause):
    assert cause in faults(key, solved=solved)


def test_a_folder_of_tasks_is_checked_to_its_end_without_a_back_end(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("nxrev_runner.sandbox.task_code.choose_backend", None)
    for name in ("altered", "lost", "sound"):
        make(tmp_path / name, {"flag": FLAG})
    (tmp_path / "altered/prog").write_text("other")
    (tmp_path / "lost/prog").unlink()
    assert invoke(["tasks", "check", str(tmp_path)]) == 1
    said = capsys.readouterr().out
    assert all(part in said for part in ("prog is missing", "was altered", "1 ok, 2 failed"))
    names = ("lost", "sound", "absent")
    assert [invoke(["tasks", "check", str(tmp_path / name)]) for name in names] == [1, 0, 2]


def test_by_default_tasks_without_a_handout_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("NXREV_CACHE", str(tmp_path))
    choice = choose([])
    ids = {task.id for task in choice.tasks}
    assert "demo" in ids
    assert "07" not in ids
    assert any("07" in line and "no handout" in line for line in choice.left_out)


def test_a_task_is_chosen_once_and_an_empty_name_chooses_none(tmp_path, monkeypatch):
    make(tmp_path / "t", {"flag": FLAG})
    monkeypatch.chdir(tmp_path)
    assert len(choose(["t", "./t", "."]).tasks) == 1
    assert invoke(["tasks", "check", ""]) == 2


@pytest.mark.slow
def test_solvers_run_in_the_local_sandbox_and_stay_unheard(tmp_path, capsys, usual_cache):
    reads = "answer = open('task/prog').read()[::-1]\n"
    solvers = {
        "right": reads
        + f"import os\nassert not os.path.exists({str(tmp_path)!r})\nprint('ANSWER:', answer)",
        "crash": reads + "raise KeyError(answer)",
        "mute": reads + "print(answer)",
    }
    for name, solver in solvers.items():
        make(tmp_path / name, hashed(FLAG), RAW[::-1], solver=solver)
    assert invoke(["tasks", "check", str(tmp_path), "--backend", "local"]) == 1
    said = "".join(capsys.readouterr())
    assert "ok right (the solver's answer is accepted)" in said
    assert "crash: the solver ended with status 1 (KeyError)" in said
    assert "mute: the solver printed no line" in said
    assert SECRET not in said


@pytest.mark.slow
def test_a_solver_has_a_time_limit(tmp_path, capsys, usual_cache):
    make(tmp_path / "t", {"flag": FLAG}, solver="import time\ntime.sleep(200)")
    assert invoke(["tasks", "check", str(tmp_path), "--backend", "local", "--timeout", "1"]) == 1
    assert "ran out of time" in capsys.readouterr().out


def test_sample_answers_are_tried(faults):
    found = faults(checker("a.startswith('x')"), must_pass=[FLAG], must_fail=["no", "x-ray"])
    assert "entry 1 of must_pass is rejected" in found
    assert "entry 2 of must_fail is accepted" in found and "entry 1 of must_fail" not in found


@pytest.mark.parametrize(
    ("test", "options", "status", "word"),
    [
        ("False", [], 0, "unproven"),
        ("False", ["--flag", FLAG], 1, "FAILED"),
        (f"a == {FLAG!r}", ["--flag", FLAG], 0, "ok"),
    ],
)
@pytest.mark.slow
def test_a_checker_that_accepts_nothing_is_never_ok(
    tmp_path, capsys, monkeypatch, test, options, status, word
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prog").write_bytes(b"\x7fELF")
    (tmp_path / "check.py").write_text(checker(test)["checker"])
    assert invoke(["tasks", "new", "prog", "--checker", "check.py", "--out", "t", *options]) == 0
    capsys.readouterr()
    assert invoke(["tasks", "check", "t"]) == status
    assert capsys.readouterr().out.split()[0] == word


def test_a_key_that_its_solver_proved_is_verified_until_it_changes(tmp_path):
    task = load_task(make(tmp_path / "t", {"flag": FLAG}, solver="pass"))
    for solved, status in (("demo{wrong}", "unverified"), (FLAG, "verified")):
        check_task(task, lambda *_, solved=solved: f"ANSWER: {solved}\n", print)
        assert prepare(task, print).key_status == status
    assert prepare(task.model_copy(update={"solver": "0"}), print).key_status == "unverified"


@pytest.mark.slow
def test_a_generated_folder_is_verified_until_its_key_changes(tmp_path, usual_cache):
    assert (
        invoke(["tasks", "generate", "machine", "--seed", "3", "--out", str(tmp_path / "m")]) == 0
    )
    assert prepare(load_task(tmp_path / "m"), print).key_status == "verified"
    source = tmp_path / "m/task.toml"
    source.write_text(source.read_text().replace('flag = "fresh{', 'flag = "fresh{x'))
    assert prepare(load_task(tmp_path / "m"), print).key_status == "unverified"
