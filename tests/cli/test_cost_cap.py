import pytest

from nxrev.render.progress import Progress
from nxrev_core.records.attempt import ModelSettings, Prices, Tokens
from nxrev_core.records.control import ProxyStatus, Verdicts
from nxrev_runner.attempt.ending import AttemptState
from support.records import attempt

PRICES, USED = Prices(input=1e-6, output=1e-6), {"tokens": Tokens(input=9)}


@pytest.mark.parametrize(
    ("cap", "prices", "status", "warnings"),
    [
        (1, None, USED, 1),
        (1, PRICES, {}, 1),
        (1, PRICES, USED, 0),
        (1, None, {"cost_usd": 0}, 0),
        (1, None, {"counted": 0}, 0),
        (None, None, {}, 0),
    ],
)
def test_a_cap_with_nothing_to_go_by_is_warned_of_once(capsys, cap, prices, status, warnings):
    progress = Progress(as_json=False)
    progress.started(attempt(model=ModelSettings(id="m", prices=prices), max_cost=cap))
    for _ in range(2):
        progress.watch(
            AttemptState(ProxyStatus(**{"budget": 30, "counted": 1, **status}), Verdicts())
        )
    assert capsys.readouterr().err.count("--max-cost has no effect") == warnings
