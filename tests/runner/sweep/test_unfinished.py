"""Which sweep the same command means on the next date."""

from datetime import UTC, date, datetime, timedelta

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.storage import store
from nxrev_core.storage.sweeps import write_sweep
from nxrev_runner.sweep.config.request import request_from
from nxrev_runner.sweep.dask.cluster import require_encryption
from nxrev_runner.sweep.planning.resolve import resolve
from support import records
from support.command import write_task

ENDINGS = {
    "scored": ([records.says("No idea.", cost_usd=1)], "exited", {}),
    "fault": ([records.call("bad_request")], "halted", {}),
    "barred": ([records.call("bad_request")], "halted", {"model_barred": True}),
    "killed": ([], "interrupted", {}),
}


@pytest.fixture
def resumes(tmp_path):
    """`attempts` are (hours ago, ending) for the sweep's two cells in turn."""
    task, runs, now = str(write_task(tmp_path / "hello")), tmp_path / "runs", datetime.now(UTC)

    def request(**options):
        return request_from(
            None, **{"models": ["test/model"], "tasks": [task], "repeats": 2} | options
        )

    def run(began, attempts, *, name="2020-01-01", resume=False, cap=None, **options):
        sweep = resolve(request(name=name, max_total_cost=cap), runs, False, print).sweep
        write_sweep(runs, sweep.model_copy(update={"started_at": now - timedelta(hours=began)}))
        for number, (ago, kind) in enumerate(attempts):
            calls, trigger, more = ENDINGS[kind]
            cell = {
                "sweep": name,
                "repeat": min(number + 1, 2),
                "started_at": now - timedelta(hours=ago),
            }
            attempt = records.attempt(f"a{number}").model_copy(update=cell)
            folder = records.stored(runs, attempt, calls, [], [records.ending(trigger, 0)])
            result = folder.close().model_copy(update=more)
            assert (result.outcome == "fault") == (kind != "scored")
            (folder.path / "result.json").write_bytes(store.encode(result))
        found = resolve(request(**options), runs, resume, print)
        assert found.sweep.name in (name, date.today().isoformat())
        if found.stored and not resume:
            assert f"resuming sweep {name}" in found.notices[0]
        return found.stored is not None

    return run


@pytest.mark.parametrize(
    ("began", "attempts", "more", "expected"),
    [
        (2, [(2, "scored"), (1, "killed")], {}, True),
        (2, [(2, "scored"), (1, "fault")], {}, True),
        (30, [(1, "scored"), (1, "killed")], {}, True),
        (2, [(2, "scored"), (1, "scored")], {}, False),
        (24, [(24, "scored"), (23, "killed")], {}, False),
        (24, [(9, "scored"), (1, "fault")], {}, False),
        (2, [(2, "scored"), (1, "barred")], {}, False),
        (2, [(2, "scored")], {"cap": 1}, False),
        (2, [(2, "scored")], {"cap": 1, "max_total_cost": 2}, True),
        (2, [(2, "scored")], {"max_calls": 7}, False),
        (2, [(2, "scored")], {"name": "by-hand"}, False),
        (48, [(48, "scored"), (47, "fault")], {"resume": True}, True),
        (48, [(48, "scored"), (47, "fault"), (24, "fault")], {"resume": True}, False),
        (48, [(48, "scored")], {"resume": True, "cap": 1}, False),
        (48, [(48, "scored"), (47, "barred")], {"resume": True}, False),
    ],
)
def test_a_sweep_goes_on_only_if_it_can_finish(resumes, began, attempts, more, expected):
    assert resumes(began, attempts, **more) == expected


def test_a_private_key_does_not_cross_the_network_in_the_clear():
    for address in ("tls://far:1", "127.0.0.1:1", "tcp://localhost:1"):
        require_encryption(address, "vault")
    for address in ("far:1", "tcp://127.0.0.1.example.org:1"):
        with pytest.raises(UsageError, match="tls://"):
            require_encryption(address, "vault")
