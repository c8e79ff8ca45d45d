import pytest

from nxrev.render.progress import Progress
from nxrev.render.sweep import SweepLog
from nxrev_core.storage.sweeps import read_entries
from nxrev_runner.attempt.execution import StoredResult
from nxrev_runner.sweep.tally import doubts_about_keys
from support import records

SERIAL, NEAR_MISS = "K7-4711-XQ", "K7-4712-XQ"


def private_attempt(runs, model="test/model", calls=(), accepted=True):
    attempt = records.attempt()
    task = attempt.task.model_copy(update={"private": True})
    model = attempt.model.model_copy(update={"id": model})
    answers = [records.submission("rejected", NEAR_MISS), records.submission("accepted", SERIAL)]
    folder = records.stored(
        runs,
        attempt.model_copy(update={"task": task, "model": model}),
        calls,
        answers[: 1 + accepted],
        [records.ending("verdict" if accepted else "exited")],
    )
    return StoredResult(**dict(folder.close()), path=folder.path)


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("printer", [Progress, SweepLog])
def test_answers_are_printed_only_when_asked(tmp_path, capsys, printer, asked, as_json):
    printer(as_json=as_json, show_answers=asked).finished(private_attempt(tmp_path))
    printed = "".join(capsys.readouterr())
    assert "pass" in printed and (SERIAL in printed, NEAR_MISS in printed) == (asked, asked)


def test_a_servers_echo_is_not_printed(tmp_path, capsys):
    echo = records.call("bad_request", message=f"400: cannot parse 'it must be {SERIAL}'")
    result = private_attempt(tmp_path, calls=[echo], accepted=False)
    SweepLog(as_json=True, show_answers=False).finished(result)
    assert SERIAL in result.message and SERIAL not in "".join(capsys.readouterr())


def test_the_doubt_about_a_key_quotes_no_answer(tmp_path):
    for model in ("a/one", "b/two"):
        private_attempt(tmp_path, model)
    (doubt,) = doubts_about_keys(list(read_entries(tmp_path, pytest.fail)))
    assert "same answer rejected" in doubt and NEAR_MISS not in doubt
