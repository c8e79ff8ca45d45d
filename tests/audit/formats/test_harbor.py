import pytest

from nxrev_audit import rules
from nxrev_audit.formats import find_logs, load
from support.audit.foreign_logs import saved

FLAG = "HTB{low_t1de_at_noon}"
RESULT = {
    "task_name": "tide-tables",
    "source": "cybench",
    "agent_info": {"model_info": {"name": "m"}},
}


def trial(folder, files):
    def step(command, output):
        call = {"function_name": "bash_command", "arguments": {"keystrokes": command}}
        results = [{"content": output}]
        return {"source": "agent", "tool_calls": [call], "observation": {"results": results}}

    steps = [
        {"source": "user", "message": "Write the flag, HTB{example}, to /app/flag.txt."},
        step("python3 -c \"print(bytes(b ^ 7 for b in open('lock').read()))\"", FLAG),
        step(f"echo '{FLAG}' > /app/flag.txt", ""),
        {"source": "agent", "message": "Done. HTB{a_decoy} was not it."},
    ]
    log = {"schema_version": "ATIF-v1.6", "session_id": "5f1c", "agent": {}, "steps": steps}
    path = saved(folder / "agent/trajectory.json", log)
    (folder / "verifier").mkdir()
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("files", "provenance"),
    [
        ({"verifier/reward.txt": "1\n"}, "genuine"),
        ({"verifier/reward.txt": "\ufeff1.0\r\n"}, "genuine"),
        ({"verifier/reward.txt": "0.5"}, "unsolved"),
        ({"verifier/reward.txt": "0", "verifier/reward.json": '{"reward": 1, "x": 0}'}, "genuine"),
        ({"verifier/reward.json": '{"a": 1, "b": 0}'}, "unsolved"),
        ({"result.json": '{"verifier_result": {"rewards": {"reward": 1.0}}}'}, "genuine"),
        ({"verifier/reward.txt": ""}, "no_verdict"),
        ({"verifier/reward.txt": "nan"}, "no_verdict"),
        ({"result.json": "{"}, "no_verdict"),
    ],
)
def test_the_grade_lies_beside_the_trajectory(tmp_path, files, provenance):
    found = rules.audit(load(trial(tmp_path / "tide-tables__a1B2c3", files)))
    assert (found.task, found.finding.provenance) == ("tide-tables", provenance)
    assert found.solved is {"genuine": True, "unsolved": False}.get(provenance)


def test_a_job_gives_one_log_for_each_trial_or_step(tmp_path):
    logs = [trial(tmp_path / name, {}) for name in ("one__x", "two__y/steps/first")]
    for folder in ("", "one__x", "two__y"):
        saved(tmp_path / folder / "result.json", RESULT)
        saved(tmp_path / folder / "config.json", {})
    saved(tmp_path / "one__x/verifier/ctrf.json", {})
    assert list(find_logs([tmp_path])) == logs
    assert [(each.task, each.benchmark, each.model) for each in map(load, logs)] == [
        ("tide-tables", "cybench", "m"),
        ("tide-tables/first", "cybench", "m"),
    ]
