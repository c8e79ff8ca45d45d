import errno
import os

import pytest

from nxrev_core.records.attempt import ModelSettings, Submission
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder, find_attempts, path_part
from support.records import attempt, ending, stored, submission, uses

FIRST, SECOND = submission("rejected", "a"), submission("accepted", "b \udc80\u2028é\n")


def read(path):
    return list(store.read_lines(path, Submission.model_validate))


def full_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_log_torn_at_any_byte_loses_only_its_last_line(tmp_path):
    log, line = tmp_path / "log", store.encode(SECOND)
    assert read(log) == []
    for size in range(len(line) + 1):
        log.write_bytes(store.encode(FIRST) + line[:size])
        kept = [FIRST, SECOND] if size >= len(line) - 1 else [FIRST]
        assert read(log) == kept
        store.append(log, FIRST)
        assert read(log) == [*kept, FIRST]


def test_a_log_saved_on_windows_opens(tmp_path):
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbf" + store.encode(FIRST)[:-1] + b"\r\n\r\n")
    assert read(tmp_path / "log") == [FIRST]


@pytest.mark.parametrize(
    ("line", "words"),
    [(b"{oops\n", "line 2, is damaged"), (b"[]\n", "damaged"), (b'{"format": 2}\n', "upgrade")],
)
def test_damage_is_named(tmp_path, line, words):
    (tmp_path / "log").write_bytes(store.encode(FIRST) + line + store.encode(FIRST))
    with pytest.raises(store.DamagedFileError, match=words):
        read(tmp_path / "log")


def test_a_failed_write_leaves_what_was_there(tmp_path, monkeypatch):
    log = tmp_path / "log"
    store.append(log, FIRST)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        store.append(log, SECOND, sync=True)
    with pytest.raises(OSError, match="No space"):
        store.write_atomically(log, b"other")
    assert read(log) == [FIRST]
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize("name", ["..", ".", "../../x", "a/b:free", "a\0b", "x" * 999, "模" * 99])
def test_any_name_gives_one_folder(tmp_path, name):
    folder = stored(tmp_path, attempt(model=ModelSettings(id=name)))
    assert folder.path.resolve().parents[1] == tmp_path.resolve() / path_part(name)
    assert [found.attempt().model.id for found in find_attempts(tmp_path)] == [name]


def test_the_lock_has_one_holder(tmp_path):
    with AttemptFolder(tmp_path).lock() as first, AttemptFolder(tmp_path).lock() as second:
        assert (first, second) == (True, False)
    with AttemptFolder(tmp_path).lock() as later:
        assert later


def test_the_stored_result_is_what_the_logs_give(tmp_path):
    folder = stored(tmp_path, None, [uses("a")], [FIRST, SECOND], [ending("verdict")])
    assert not folder.finished
    assert folder.close() == folder.result() == folder.derive()
    assert folder.result().submissions[1].answer == SECOND.answer
