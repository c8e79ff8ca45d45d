from nxrev_core.records.attempt import ModelSettings
from nxrev_core.rules.outcome import derive_result
from nxrev_core.storage.sweeps import Entry, scores
from nxrev_runner.sweep.tally import doubts_about_keys
from support import records


def entry(id, model, *answers):
    attempt = records.attempt(id, ModelSettings(id=model))
    submissions = [records.submission("rejected", answer) for answer in answers]
    return Entry(None, attempt, derive_result(attempt, [], submissions, None))


def test_a_cell_keeps_its_earliest_scored_attempt():
    fault, first, later = entry("1", "m"), entry("2", "M", "a", "b"), entry("3", "m", "a", "b")
    assert list(scores([later, fault, first]).values()) == [first]


def test_only_an_answer_of_two_models_casts_doubt_on_a_key():
    entries = [entry("1", "m", "a", "b"), entry("2", "m", "a"), entry("3", "n", "b")]
    (doubt,) = doubts_about_keys(entries)
    assert "m and n had the same answer rejected on task hello (b)" in doubt
