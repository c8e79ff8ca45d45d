"""Input far past a limit is refused in one line, by a process that could not hold it."""

import os
import subprocess
import sys

import pytest

from nxrev_core.storage import store
from support.command import write_task
from support.records import ending, stored, submission, uses

HUGE = 16 << 30  # sparse, so it takes no disk
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (1536 << 20, 1536 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from nxrev.main import main
main()
"""
ATTEMPT = "runs/test--model/hello/20260101T000000-abcdef"
RUN = "run --model test/model --task ./hello --backend local --base-url http://127.0.0.1:9/v1"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize(
    ("name", "command", "limit"),
    [
        (f"{ATTEMPT}/calls.jsonl", f"show {ATTEMPT}", "line 2 is over 256 MiB"),
        (f"{ATTEMPT}/result.json", f"show {ATTEMPT}", "over 64 MiB"),
        ("foreign.json", "audit foreign.json --json", "256 MiB"),
        (".env", RUN, "over 1 MiB"),
        ("hello/task.toml", RUN, "over 1024 KiB"),
        ("hello/hello", RUN, "over 256 MiB"),
        ("sweep.toml", "sweep sweep.toml --dry-run", "over 1024 KiB"),
    ],
    ids=lambda value: value.split()[0].rpartition("/")[2],
)
def test_a_huge_file_is_refused(tmp_path, name, command, limit):
    write_task(tmp_path / "hello")
    stored(tmp_path / "runs", None, [uses("a")], [], [ending("exited")]).close()
    with (tmp_path / name).open("ab") as file:
        file.truncate(HUGE)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *command.split()],
        cwd=tmp_path,
        env={
            **os.environ,
            "OPENROUTER_API_KEY": "",
            "NXREV_API_KEY": "",
            "OPENBLAS_NUM_THREADS": "1",
        },
        capture_output=True,
        text=True,
    )
    size = (tmp_path / name).stat().st_size
    (tmp_path / name).unlink()
    assert (done.returncode, done.stdout, size) == (2, "", HUGE), done.stderr
    (line,) = done.stderr.splitlines()
    assert limit in line


def test_a_log_takes_only_lines_that_can_be_read_back(tmp_path, monkeypatch):
    log, fits = tmp_path / "log", submission("rejected", "a")
    monkeypatch.setattr(store, "MAX_LINE_BYTES", len(store.encode(fits)))
    store.append(log, fits)
    with pytest.raises(OSError, match="is over"):
        store.append(log, submission("rejected", "aa"))
    assert list(store.read_lines(log, type(fits).model_validate)) == [fits]

    log.write_bytes(damaged := store.encode(fits) + b"x" * (store.MAX_LINE_BYTES + 1))
    with pytest.raises(OSError, match="is over"):
        store.append(log, fits)
    assert log.read_bytes() == damaged


@pytest.mark.parametrize("limit", [10, 64 << 10, 1 << 20])
def test_a_file_may_be_as_large_as_its_limit(tmp_path, limit):
    (tmp_path / "file").write_bytes(bytes(limit))
    assert store.read_bytes(tmp_path / "file", limit) == bytes(limit)
    (tmp_path / "file").write_bytes(bytes(limit + 1))
    with pytest.raises(OSError, match="is over"):
        store.read_bytes(tmp_path / "file", limit)
