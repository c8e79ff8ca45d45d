import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.records.attempt import CallEnd, Prices, Tokens
from nxrev_core.records.limits import Limits
from nxrev_core.rules.meter import CALL_RULES, Meter
from support.records import call


def meter(calls, prices=None, **limits):
    return Meter.over(calls, Limits(**limits), prices)


def test_only_a_completed_call_counts():
    assert set(CALL_RULES) == set(CallEnd)
    assert [end for end in CallEnd if meter([call(end)]).counted] == ["completed"]
    not_failed = {end for end in CallEnd if not meter([call(end)]).failed}
    assert not_failed == {"completed", "cancelled", "not_sent", "capped", "misconfigured"}


@pytest.mark.parametrize(
    ("calls", "rejected", "halts"), [(29, 0, 0), (30, 0, 1), (44, 1, 0), (45, 1, 1), (45, 2, 1)]
)
def test_the_default_budget_is_30_and_45_after_a_rejection(calls, rejected, halts):
    assert bool(meter([call()] * calls).halt(rejected)) == halts


def test_a_success_ends_a_streak_of_failures():
    streak = [call("rate_limited")] * 19
    assert meter([*streak, call(), *streak]).halt(0) is None
    assert meter([*streak, call("cut")]).halt(1).cause == "provider"


def test_the_cost_cap_is_reached_despite_rounding():
    assert meter([call(cost_usd=0.1)] * 9, max_cost=1).halt(0) is None
    assert meter([call(cost_usd=0.1)] * 10, max_cost=1).halt(0).cause == "cost_limit"


def test_prices_stand_in_for_the_cap_but_are_never_reported():
    unpriced = call(tokens=Tokens(input=1000, output=100))
    estimated = meter([unpriced], Prices(input=0.001, output=0.01), max_cost=2)
    assert estimated.halt(0).cause == "cost_limit"
    assert estimated.reported_cost is None


def test_cache_reads_and_writes_have_their_own_prices():
    used = call(tokens=Tokens(input=10, cached=4, cache_writes=5))
    assert meter([used], Prices(input=1, output=0, cache_read=0.5, cache_write=2)).spent == 13


@pytest.mark.parametrize(
    ("calls", "until", "stopped", "model"),
    [
        ([call(at=0, seconds=5)], 20, 0, 5),
        ([call("cut", 0, 5)], 20, 20, 0),
        ([call("cut", 0, 5), call(at=8, seconds=2)], 20, 8, 2),
        ([call(at=0, seconds=2), call("stalled", 10, 5), call("cancelled", 16, 4)], 20, 6, 6),
        ([call(at=0, seconds=6), call("cut", 2, 8), call(at=10, seconds=1)], 11, 4, 7),
    ],
)
def test_the_clock_stops_for_failed_calls_and_the_waits_after_them(calls, until, stopped, model):
    assert (meter(calls).stopped_seconds(until), meter(calls).model_seconds) == (stopped, model)


@given(st.lists(st.builds(call, st.sampled_from(CallEnd), st.integers(0, 50), st.integers(0, 20))))
def test_no_second_is_given_out_twice(calls):
    calls.sort(key=lambda each: each.at + each.seconds)
    end = max((each.at + each.seconds for each in calls), default=0)
    assert 0 <= meter(calls).stopped_seconds(end) + meter(calls).model_seconds <= end
