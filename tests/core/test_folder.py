import stat

from nxrev_core.storage.folder import find_attempts
from support import records


def test_attempts_behind_a_link_are_found_once(tmp_path):
    runs = tmp_path / "runs"
    records.stored(runs, records.attempt("here"))
    far = records.stored(tmp_path / "disk", records.attempt("far")).path.parents[1]
    links = {"moved": far, "twice": far, "alias": runs / "test--model", "up": tmp_path}
    for name, target in links.items():
        (runs / name).symlink_to(target)
    (far / "back").symlink_to(runs)
    assert [str(each.path.relative_to(runs)) for each in find_attempts(runs)] == [
        "moved/hello/far",
        "test--model/hello/here",
    ]


def test_a_private_attempt_is_its_owners_alone(tmp_path):
    public = records.attempt("later")
    task = public.task.model_copy(update={"private": True})
    at_once = records.stored(tmp_path, public.model_copy(update={"id": "at-once", "task": task}))
    later = records.stored(tmp_path, public)
    stored = (later.path / "attempt.json").read_bytes()
    later.mark_private()
    for folder in (at_once, later):
        assert folder.attempt().task.private
        assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700
    assert (later.path / "attempt.json").read_bytes() == stored
