"""The command, from a run folder to what it prints."""

import json
import subprocess
import sys

import pytest

from nxrev.main import invoke
from support import synthetic_runs


def test_the_command_audits_first_and_prints_only_json_without_secrets(tmp_path, capsys):
    folders = synthetic_runs.write_runs(tmp_path, 40)
    (folders[0].path / "audit.json").unlink()
    assert invoke(["report", str(tmp_path), "--json", "--no-transcripts"]) == 0
    printed = capsys.readouterr().out
    assert not any(row["unaudited_passes"] for row in json.loads(printed)["leaderboard"])
    assert "synth{" not in printed and synthetic_runs.SECRET not in printed
    assert (folders[0].path / "audit.json").exists() and (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_a_read_only_folder_is_audited_in_memory(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a read-only mount needs user namespaces")
    (folder,) = synthetic_runs.write_runs(tmp_path, 1)
    (folder.path / "audit.json").unlink()
    script = 'mount --bind -o ro "$1" "$1" && exec "$0" -m nxrev report "$1" --json'
    command = ["unshare", "-rm", "sh", "-c", script, sys.executable, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    (row,) = json.loads(done.stdout)["leaderboard"]
    assert (row["passes"], row["unaudited_passes"]) == (1, 0)
    assert "could not be stored: 1" in done.stderr and "give --out" in done.stderr


def test_no_attempts_is_one_line(tmp_path, capsys):
    assert invoke(["report", str(tmp_path / "none")]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)


def test_a_failed_report_is_one_line_after_a_sweep(tmp_path, capsys):
    from nxrev.commands.sweep import _report

    synthetic_runs.write_runs(tmp_path, 1)
    (tmp_path / "report.html").mkdir()
    _report(tmp_path)
    assert "the report failed" in capsys.readouterr().err
