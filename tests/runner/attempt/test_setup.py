import pytest

from nxrev_core.errors import UsageError
from nxrev_core.options import OPTIONS
from nxrev_core.records.limits import Limits
from nxrev_runner.attempt.setup import checked_options, setup_from


def setup(**given):
    return setup_from("m", checked_options(given))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_calls", 0),
        ("max_calls", 1.5),
        ("retry_calls", -1),
        ("max_failed_calls", 0),
        ("timeout", 0),
        ("timeout", float("inf")),
        ("max_cost", float("nan")),
        ("max_output_tokens", 0),
        ("temperature", 2.5),
        ("decompiler", "ida"),
        ("reasoning_effort", "very high"),
        ("provider", 7),
        ("server_name", "../x"),
    ],
)
def test_a_bad_value_names_its_option(name, value):
    with pytest.raises(UsageError, match=f"--{name.replace('_', '-')} is {value}; give "):
        setup(**{name: value})


def test_a_misspelt_keyword_and_a_name_for_no_server_are_refused():
    with pytest.raises(UsageError, match="did you mean temperature"):
        setup(temprature=1)
    with pytest.raises(UsageError, match="--base-url"):
        setup(server_name="lab")


def test_zero_is_not_the_default():
    found = setup(max_calls=None, retry_calls=0, temperature=0)
    assert (found.limits, found.model.temperature) == (Limits(retry_calls=0), 0)


def test_words_may_have_any_case_and_one_provider_needs_no_list():
    found = setup(decompiler="None", reasoning_effort="HIGH", providers="a")
    assert (found.decompiler, found.model.reasoning_effort) == ("none", "high")
    assert found.model.providers == setup(provider=("a",)).model.providers == ("a",)


def test_every_option_reaches_what_is_stored(tmp_path):
    (tmp_path / "prompt").write_text("Go.")
    words = {"base_url": "http://127.0.0.1:1/v1", "decompiler": "none", "agent": "opencode"}
    by_kind = {int: 1, float: 1.0, bool: True, str: "x", list[str]: ["x"]}
    given = {}
    # `ungraded` comes last, since it overrules the retry.
    for name, option in sorted(OPTIONS.items(), key=lambda each: each[0] == "ungraded"):
        before = setup(**given).model_dump()
        given[name] = words.get(name) or by_kind.get(option.kind, tmp_path / "prompt")
        assert setup(**given).model_dump() != before, name
