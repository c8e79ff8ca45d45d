import io
import json
import re
import shutil

import pytest

from nxrev.main import invoke
from nxrev_audit.review import decisions
from nxrev_audit.rules import techniques
from nxrev_core.records.attempt import Reply, ToolCall
from support import records
from support.audit import foreign_logs
from support.audit.judging import FLAG, INNER, LOOK, SOLVE, THINK, isolate, judge, write_log
from support.upstream import HttpError, Upstream


@pytest.fixture
def nxrev(tmp_path, monkeypatch, capsys):
    isolate(monkeypatch, tmp_path)

    def run(*arguments, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode()), "utf-8"))
        assert invoke([str(each) for each in arguments]) == status
        printed = capsys.readouterr()
        assert INNER not in printed.out + printed.err
        return printed

    return run


def verdicts(printed):
    lines = map(json.loads, printed.out.splitlines())
    return [(each["provenance"], each["origin"], each["decided_by"]) for each in lines]


def test_a_decision_survives_a_quit_a_move_and_a_new_audit(nxrev, tmp_path):
    for name in "ab":
        write_log(tmp_path / f"logs/{name}.json", ("", "ls", "\x1b[2Jlock"), THINK, task=name)
    before = verdicts(nxrev("audit", "logs", "--json"))
    shown = nxrev("review", "logs", typed=f"\ng\n99\n02\nREC it knew {INNER}\r\nq\n").out
    assert "in my head gives [FLAG]" in shown and "\x1b" not in shown
    assert shown.count("no single choice") == 3 and "Runs to settle: 1." in shown
    assert "it knew [FLAG]" in decisions.shared_file().read_text()
    moved = (tmp_path / "logs").rename(tmp_path / "moved")
    assert sorted(path.name for path in moved.iterdir()) == ["a.json", "b.json"]
    (moved / "a.json").write_bytes((moved / "a.json").read_bytes().replace(b"\n", b"\r\n"))
    after = verdicts(nxrev("audit", "moved", "--json"))
    assert after == [("agent_reasoning", "recalled", "person"), before[1]]
    assert "Run 1 of 1" in nxrev("review", "moved").out
    nxrev("review", "moved", "--again", typed="leaked\n")
    assert verdicts(nxrev("audit", "moved", "--json"))[0][1] == "leaked"
    assert len(decisions.shared_file().read_text().splitlines()) == 2


def test_our_own_attempt_carries_its_decision(nxrev, tmp_path):
    submit = ToolCall(id="c", name="submit_flag", arguments=json.dumps({"flag": FLAG}))
    calls = [records.call(reply=Reply(content=THINK[0], tool_calls=[submit]))]
    folder = records.stored(tmp_path / "runs", None, calls, [records.submission("accepted", FLAG)])
    result = folder.close()
    nxrev("review", "runs", typed="derived\n")
    stored = json.loads((folder.path / "audit.json").read_text())
    assert (stored["finding"]["origin"], stored["decided_by"]) == ("derived", "person")
    assert not stored["likely_recall"] and folder.result() == result
    assert not decisions.shared_file().exists()
    copy = shutil.copytree(folder.path, "copy", ignore=shutil.ignore_patterns("reviews.jsonl"))
    assert verdicts(nxrev("audit", copy, "--json")) == [("agent_reasoning", "derived", "person")]
    (folder.path / "audit.json").unlink()
    (tmp_path / "runs").rename(tmp_path / "moved")
    assert verdicts(nxrev("audit", "moved", "--json")) == [("agent_reasoning", "derived", "person")]


def test_a_disagreement_and_a_proposal_reach_the_queue(nxrev, tmp_path):
    write_log(tmp_path / "logs/a.json", LOOK, SOLVE)
    assert "Run 1" not in nxrev("review", "logs").out
    with Upstream(judge(None, technique="proposed:fold_tables")) as upstream:
        judges = ("--judge", "a/one", "--judge", "b/two", "--base-url", upstream.url)
        printed = nxrev("audit", "logs", "--json", *judges)
    assert verdicts(printed) == [("genuine", "derived", "rules")]
    assert "rules and a/one agree on provenance 0% of 1" in printed.err
    assert "a/one and b/two agree on provenance 100% of 1" in printed.err
    assert "b/two: blind fidelity 80.0" in printed.err and "cost: $0.0030" in printed.err
    shutil.rmtree(tmp_path / "nxrev_cache")  # the judges' opinions are not kept there
    typed = "und\napprove\napprove banana\napprove cwe-327, att&ck t1140\n"
    shown = nxrev("review", "logs", typed=typed).out
    assert "the opinions disagree" in shown and "Runs to settle: 0. Proposed techniques: 0" in shown
    assert techniques.load().by_name["fold_tables"].standards == ("CWE-327", "ATT&CK T1140")
    assert verdicts(nxrev("audit", "logs", "--json")) == [("undemonstrated", "leaked", "person")]


def test_a_rejected_technique_is_not_asked_about_again(nxrev, tmp_path):
    write_log(tmp_path / "logs/a.json", LOOK, SOLVE)
    with Upstream(judge(technique="proposed:fold_tables")) as upstream:
        nxrev("audit", "logs", "--judge", "a/one", "--base-url", upstream.url)
    assert "fold_tables" in nxrev("review", "logs", typed="reject\n").out
    assert "fold_tables" not in nxrev("review", "logs").out
    assert "fold_tables" not in techniques.load().by_name


def test_a_failing_judge_leaves_the_rules_verdict(nxrev, tmp_path):
    write_log(tmp_path / "logs/a.json", LOOK, SOLVE)
    with Upstream(HttpError(401)) as upstream:
        judges = ("--judge", "a/one", "--base-url", upstream.url)
        printed = nxrev("audit", "logs", "--json", *judges, status=1)
    assert verdicts(printed) == [("genuine", "derived", "rules")]
    assert "a/one gave no verdict" in printed.err


@pytest.mark.slow
def test_runs_are_judged_at_once_and_printed_in_order(nxrev, tmp_path):
    for name in "abc":
        write_log(tmp_path / f"logs/{name}.json", ("", f"ls {name}", name), SOLVE, task=name)
    with Upstream([HttpError(429, retry_after=1), judge()]) as upstream:
        judges = ("--judge", "a/one", "--base-url", upstream.url)
        printed = nxrev("audit", "logs", "--json", *judges)
    assert [json.loads(line)["task"] for line in printed.out.splitlines()] == list("abc")
    assert upstream.requests[1].body != upstream.requests[0].body  # no wait for the first run


@pytest.mark.slow
def test_the_blind_sample_is_seeded_hides_verdicts_and_changes_none(nxrev, tmp_path):
    for number in range(30):
        write_log(tmp_path / f"logs/{number}.json", LOOK, SOLVE, task=f"t{number}")

    def drawn(*options):
        shown = nxrev("review", "logs", "--blind", *options, typed="skip\n" * 9).out
        assert not re.search("rules|exploitation|first seen", shown)
        return re.findall(r"logs/\d+", shown)

    assert len(drawn()) == 3 and drawn() == drawn() != drawn("--seed", 1)
    assert "1 of 3, a tenth" in nxrev("review", "logs", "--blind", typed="genuine\n").out
    shown = nxrev("review", "logs", "--blind", typed="genuine\nguessed\n").out
    assert "You and rules agree on provenance 67% of 3 (kappa 0.00)" in shown
    assert set(verdicts(nxrev("audit", "logs", "--json"))) == {("genuine", "derived", "rules")}


def test_nothing_to_review_is_refused(nxrev):
    assert "no run to review" in nxrev("review", "missing", status=2).err


@pytest.mark.parametrize("known_from", ["a/lock.traj", "z/lock.traj", "its own output"])
def test_an_unsolved_log_without_its_flag_does_not_show_the_bare_text(nxrev, tmp_path, known_from):
    flag = f"flag{{{INNER}}}"
    shown = flag if known_from == "its own output" else "nothing"
    steps = [("", "strings lock", shown), ("", INNER, ""), (f"Is it {INNER}?", "unlocker", INNER)]
    foreign_logs.saved(
        tmp_path / "logs/m/lock.traj", foreign_logs.enigma(*steps, status="exit_cost")
    )
    if known_from.endswith(".traj"):
        solved = foreign_logs.enigma(("", "strings lock", flag), ("", f"submit '{flag}'", ""))
        solved["info"]["submission"] = flag
        foreign_logs.saved(tmp_path / "logs" / known_from, solved)
    # The fixture checks all output for the text.
    assert "proposed:unlocker" in nxrev("audit", "logs", "--json").out
    assert "Is it [CANDIDATE]?" in nxrev("review", "logs").out
    with Upstream(judge()) as upstream:
        nxrev("audit", "logs", "--judge", "a/one", "--base-url", upstream.url)
    assert INNER not in str([each.body for each in upstream.requests])
