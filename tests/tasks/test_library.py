import hashlib
import io
import json
import os
import re
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import load_task
from nxrev_tasks.handouts import archives
from nxrev_tasks.handouts import download as transfer
from nxrev_tasks.library import adopt, fetch, find_task, missing_files, prepare

CONTENT = {"one": b"1" * 5000, "two": b"second"}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def zipped(members):
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return buffer.getvalue()


ARCHIVE = zipped({"../one": CONTENT["one"], "dist/two": CONTENT["two"], "other": b"unlisted"})


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        moved = self.path == "/moved"
        status = 302 if moved else next(self.server.first_statuses, self.server.status)
        self.send_response(status)
        self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Location", "/handout")
        self.send_header("Content-Length", 0 if moved else len(ARCHIVE))
        self.end_headers()
        self.wfile.write(b"" if moved else self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSE_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.requests, server.status, server.body = [], 200, ARCHIVE
        server.first_statuses, server.retry_after = iter(()), "soon"
        server.url = f"http://127.0.0.1:{server.server_port}/moved"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def write_task(folder, files, answer='flag = "x"', extra=""):
    folder.mkdir(exist_ok=True)
    (folder / "task.toml").write_text(
        f'id = "mine"\ntitle = "t"\ndescription = "d"\nfiles = [{files}]\n{extra}\n'
        f"[answer]\n{answer}\n"
    )
    return load_task(folder)


def pinned_task(tmp_path, url, **changes):
    def entry(name, member):
        keys = {"name": name, "sha256": sha256(CONTENT[name]), "size": len(CONTENT[name])}
        keys |= {"url": url, "member": member, "archive_sha256": sha256(ARCHIVE)}
        keys |= {"archive_size": len(ARCHIVE), **changes}
        return "{" + ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items()) + "}"

    return write_task(tmp_path / "task", f"{entry('one', '../one')}, {entry('two', 'dist/two')}")


def contents(prepared):
    return {name: path.read_bytes() for name, path in prepared.files.items()}


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name", "task_id"),
    [("7", "07"), ("07", "07"), (" 007", "07"), ("Debugalyzer", "07"), ("DEMO", "demo")],
)
def test_a_built_in_task_has_several_spellings(name, task_id):
    assert find_task(name).id == task_id


@pytest.mark.parametrize(
    ("name", "expected"),
    [("dmeo", "did you mean demo"), ("debug", "debugalyzer"), ("", "nxrev tasks list")],
)
def test_an_unknown_task_gets_near_matches(name, expected):
    with pytest.raises(UsageError, match=f"^unknown task .*{expected}"):
        find_task(name)


def test_a_folder_is_a_task_with_its_own_solver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("07/bin").mkdir(parents=True)
    Path("07/bin/a").write_bytes(b"a")
    Path("07/solve.py").write_text("print('ANSWER: x')")
    extra = 'solver = "solve.py"\ndecompile = {target = "bin/a", address = "0x10"}'
    write_task(Path("07"), '"bin/a"', extra=extra)
    assert find_task("07").id == "07"
    assert find_task("./07") == find_task("07/task.toml")
    prepared = prepare(find_task("./07"), print)
    assert (contents(prepared), prepared.hashes) == ({"bin/a": b"a"}, {"bin/a": sha256(b"a")})
    assert prepared.solver == "print('ANSWER: x')"
    assert prepared.decompile == {"target": "bin/a", "address": "0x10"}


def test_a_local_file_is_checked_at_each_use(tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    task = write_task(tmp_path, f'{{name = "a", sha256 = "{sha256(b"a").upper()}"}}')
    prepare(task, print)
    (tmp_path / "a").write_bytes(b"b")
    with pytest.raises(UsageError, match=r"was altered .*; restore it"):
        prepare(task, print)
    (tmp_path / "a").unlink()
    with pytest.raises(UsageError, match="a is missing"):
        prepare(task, print)


@pytest.mark.parametrize(
    ("answer", "checker", "expected"),
    [
        ("checker = 'c.py'", "def chek(a): return False", "no function check"),
        ("checker = 'c.py'", "def check(a): return int(a) == 7", "raised ValueError at line 1"),
        ("checker = 'c.py'", "def check(a):\n if a == 'x': return True", "returned NoneType"),
        ("kakuro = '''# 3/ 4/\n/3 . .\n/5 . .'''", "", "no solution"),
    ],
)
def test_a_key_that_cannot_work_is_found_beforehand(tmp_path, answer, checker, expected):
    (tmp_path / "a").touch()
    (tmp_path / "c.py").write_text(checker)
    with pytest.raises(UsageError, match=expected):
        prepare(write_task(tmp_path, '"a"', answer), print)


def test_the_examples_in_the_manual_work(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/tasks.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    minimal = next(text for text in examples if text.startswith('id = "hello"'))
    kakuro = next(text for text in examples if text.startswith("[answer]\nkakuro"))
    (tmp_path / "hello").touch()
    (tmp_path / "task.toml").write_text(minimal)
    assert prepare(load_task(tmp_path), print).task.flag_format == "demo{...}"
    (tmp_path / "task.toml").write_text(minimal.partition("[answer]")[0] + kakuro)
    assert "single spaces" in prepare(load_task(tmp_path), print).task.flag_format


def test_an_archive_is_downloaded_once_and_only_listed_files_are_kept(tmp_path, host, cache):
    task, said = pinned_task(tmp_path, host.url), []
    assert contents(prepare(task, said.append)) == contents(prepare(task, said.append)) == CONTENT
    assert (host.requests, said) == (["/moved", "/handout"], [f"downloading {host.url}"])
    assert files_in(cache) == ["one", "two"]


def test_a_plain_file_is_downloaded(tmp_path, host):
    task = write_task(tmp_path, f'{{name = "a", url = "{host.url}", sha256 = "{sha256(ARCHIVE)}"}}')
    assert contents(prepare(task, print)) == {"a": ARCHIVE}


def test_commands_at_once_all_get_whole_files(tmp_path, host, cache):
    task = pinned_task(tmp_path, host.url)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: contents(prepare(task, print)), range(4))) == [CONTENT] * 4
    assert files_in(cache) == ["one", "two"]


def test_a_file_that_is_rebuilt_later_stays_as_it_was_hashed(tmp_path):
    (tmp_path / "hello").write_bytes(b"old")
    prepared = prepare(write_task(tmp_path, '"hello"'), print)
    (tmp_path / "hello").write_bytes(b"new")
    assert (contents(prepared), prepared.hashes) == ({"hello": b"old"}, {"hello": sha256(b"old")})
    assert contents(prepare(load_task(tmp_path), print)) == {"hello": b"new"}


def test_an_altered_download_is_refused_until_it_is_fetched_again(tmp_path, host):
    task = pinned_task(tmp_path, host.url)
    prepare(task, print).files["two"].write_bytes(b"SECOND")
    with pytest.raises(UsageError, match=r"two was altered .*`nxrev tasks fetch .*task`"):
        prepare(task, print)
    assert contents(fetch(task, print)) == CONTENT


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [(404, ARCHIVE, "answered 404"), (200, ARCHIVE[::-1], "another hash"), (200, b"PK", "closed")],
    ids=["gone", "swapped", "cut"],
)
def test_a_bad_download_leaves_nothing(tmp_path, host, cache, status, body, expected):
    host.status, host.body = status, body
    with pytest.raises(UsageError, match=rf"{expected}.*--from DIR`$"):
        prepare(pinned_task(tmp_path, host.url), print)
    assert files_in(cache) == []


def test_without_a_network_the_fix_is_named(host):
    host.shutdown()
    host.server_close()
    task = find_task("07")
    files = tuple(file.model_copy(update={"url": host.url}) for file in task.files)
    with pytest.raises(UsageError, match=r"cannot download .*`nxrev tasks fetch 07 --from DIR`"):
        prepare(task.model_copy(update={"files": files}), print)


@pytest.mark.parametrize(
    ("limit", "changes", "expected"),
    [
        (100, {}, "the download is over"),
        (1000, {}, "one unpacks to over"),
        (9000, {"member": "absent"}, "has no file absent"),
        (9000, {"member": "other"}, "other has another hash"),
    ],
)
def test_limits_and_wrong_pins(tmp_path, host, cache, monkeypatch, limit, changes, expected):
    for module in (archives, transfer):
        monkeypatch.setattr(module, "MAX_HANDOUT_BYTES", limit)
    with pytest.raises(UsageError, match=expected):
        prepare(pinned_task(tmp_path, host.url, **changes), print)
    assert files_in(cache) == []


@pytest.mark.parametrize("found", [[ARCHIVE], CONTENT.values()], ids=["archive", "loose"])
def test_files_are_found_by_hash_whatever_their_names(tmp_path, host, found):
    task, deep = pinned_task(tmp_path, host.url), tmp_path / "downloads/a b/.c"
    deep.mkdir(parents=True)
    os.mkfifo(deep / "pipe")
    (deep / "up").symlink_to("..")
    (deep / "dangling").symlink_to("nowhere")
    (deep / "two").write_bytes(b"SECOND")
    adopt([task], tmp_path / "downloads", print)
    assert len(missing_files(task)) == 2
    for number, data in enumerate(found):
        (deep / f"copy ({number})").write_bytes(data)
    adopt([task], tmp_path / "downloads", print)
    assert (contents(prepare(task, print)), host.requests) == (CONTENT, [])


def test_a_download_is_tried_again_and_shows_progress(tmp_path, host, monkeypatch):
    monkeypatch.setattr(transfer, "PROGRESS_SECONDS", 0)
    host.first_statuses, said = iter([503, 429]), []
    assert contents(prepare(pinned_task(tmp_path, host.url), said.append)) == CONTENT
    assert sum("trying again" in line for line in said) == 2 and said[-1].endswith("(100%)")


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (503, 3)])
def test_tries_are_few(tmp_path, host, status, tries):
    host.status = status
    with pytest.raises(UsageError, match=f"answered {status}"):
        prepare(pinned_task(tmp_path, host.url), print)
    assert host.requests.count("/handout") == tries


def unhashed_task(tmp_path, host, more=""):
    url = host.url.replace("moved", f"{'c' * 40}/%CE%B1%20b.zip")
    return write_task(tmp_path / "task", f'{{name = "a", url = "{url}"{more}}}')


def test_a_file_without_a_hash_keeps_the_one_that_it_arrived_with(tmp_path, host):
    task = unhashed_task(tmp_path, host)
    assert prepare(task, print).hashes == {"a": sha256(ARCHIVE)}
    (tmp_path / "\u03b1 b.zip").write_bytes(b"a namesake does not replace a download")
    adopt([task], tmp_path, print)
    prepare(task, print).files["a"].write_bytes(b"altered")
    assert len(host.requests) == 1
    with pytest.raises(UsageError, match="was altered"):
        prepare(task, print)
    assert contents(fetch(task, print)) == {"a": ARCHIVE}


def test_an_unsafe_archive_is_not_kept(tmp_path, host, cache):
    with pytest.raises(UsageError, match=r"unsafe name \.\./one"):
        prepare(unhashed_task(tmp_path, host, ", unpack = true"), print)
    assert files_in(cache) == []


def test_a_file_without_a_hash_is_found_by_name_unless_that_is_doubtful(tmp_path, host):
    task, said = unhashed_task(tmp_path, host, ", unpack = true"), []
    versions = {"page": b"\n<!DOCTYPE html>", "old": zipped({"x": b"x"}), "new": zipped(CONTENT)}
    for folder, content in versions.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "\u03b1 B.zip").write_bytes(content)
    adopt([task], tmp_path, said.append)
    assert missing_files(task) and "web page" in said[0] and "differ" in said[1]
    for folder in ("old", "new"):
        adopt([task], tmp_path / folder, print)
    prepared = prepare(task, print)
    assert (contents(prepared), host.requests) == (CONTENT, [])
    assert prepared.hashes == {name: sha256(data) for name, data in CONTENT.items()}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("{name = 'a', pattern = '('}", "no regular expression in entry 1"),
        ("{name = 'a', pattern = 'x|'}", "needs no text"),
        ("{name = 'a', pattern = 'x'}, {name = 'a', pattern = 'y'}", "name of its own"),
        ("{name = 'a', patern = 'x'}", "did you mean pattern"),
        ("{name = 'a', needed = true}", "no evidence in entry 1"),
        ("{name = 'a', data = 'c0ffee'}", "6 to 64 bytes in hex"),
    ],
)
def test_a_checkpoint_that_cannot_work_is_refused(tmp_path, entries, expected):
    (tmp_path / "a").touch()
    with pytest.raises(UsageError, match=expected):
        write_task(tmp_path, '"a"', extra=f"checkpoints = [{entries}]")


def test_a_cache_that_cannot_be_written_is_explained(cache):
    cache.touch()
    with pytest.raises(UsageError, match=r"cannot write .*set NXREV_CACHE"):
        prepare(find_task("demo"), print)


def test_a_download_waits_as_long_as_it_is_asked(tmp_path, host, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    host.first_statuses, host.retry_after = iter([429]), "40"
    assert contents(prepare(pinned_task(tmp_path, host.url), print)) == CONTENT
    assert waits == [40]


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"status": 429, "retry_after": "3600"}, "a rate limit, and asks for a wait of 60 minutes"),
        ({"body": b"version https://git-lfs.".ljust(len(ARCHIVE))}, "is a Git LFS pointer"),
    ],
)
def test_a_failed_download_names_its_cause(tmp_path, host, server, cause):
    vars(host).update(server)
    with pytest.raises(UsageError, match=cause):
        prepare(pinned_task(tmp_path, host.url), print)
