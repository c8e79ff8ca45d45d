from nxrev_runner.attempt.orphans import close_orphans
from support.records import attempt, stored, submission, uses


def test_only_dead_runners_records_are_closed(tmp_path):
    passed = stored(tmp_path, attempt("passed"), [uses("a")], [submission("accepted")])
    cut_short = stored(tmp_path, attempt("cut-short"), [uses("a", cost_usd=0.5)])
    running, damaged = stored(tmp_path, attempt("running")), stored(tmp_path, attempt("damaged"))
    (damaged.path / "calls.jsonl").write_text("oops\n")
    (passed.path.parent / "being-made").mkdir()
    (passed.path.parent / "notes.txt").touch()

    with running.lock():
        closed = {result.id: result.cause for result in close_orphans(tmp_path)}
        assert list(close_orphans(tmp_path)) == []

    assert closed == {"passed": "accepted", "cut-short": "interrupted"}
    assert cut_short.result().cost_usd == 0.5
    assert not running.finished
    assert not damaged.finished
