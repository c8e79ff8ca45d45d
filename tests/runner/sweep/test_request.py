import pytest

from nxrev_core.errors import UsageError
from nxrev_runner.sweep.config.request import request_from

FILE = """
temperature = 1
max_calls = 5
[[models]]
id = "a"
[[models]]
id = "b"
temperature = 0.5
max_calls = 6
[[variants]]
name = "base"
[[variants]]
name = "cold"
temperature = 0
prompt = "terse.j2"
"""


@pytest.fixture
def read(tmp_path):
    def request(text, **options):
        (tmp_path / "terse.j2").write_text("Go.")
        (tmp_path / "s.toml").write_text(text)
        return request_from(tmp_path / "s.toml", **options)

    return request


def test_a_variant_wins_over_a_model_and_that_over_the_top(read):
    request = read(FILE, max_calls=7)
    assert [
        (s.name, s.model.temperature, s.limits.max_calls, s.prompt) for s in request.setups
    ] == [
        ("a [base]", 1, 7, None),
        ("a [cold]", 0, 7, "Go."),
        ("b [base]", 0.5, 6, None),
        ("b [cold]", 0, 6, "Go."),
    ]
    assert request.notices == (
        "--max-calls leaves alone the models and variants that set max_calls",
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[[variants]]\ndecompiler = 'none'", "variants.name must be"),
        ("variants = ['a']", "variants must be"),
        ("[variants]\nname = 'a'", "variants must be"),
        ("variants = [{name = 'a'}, {name = 'A'}]", "two variants are called a"),
        ("variants = [{name = 'a', decompiler = 'ida'}]", "decompiler must be one of native"),
        ("variants = [{name = 'a', closed-book = true}]", "did you mean closed_book"),
        ("variants = [{name = 'a', repeats = 2}]", "repeats is inside ..variants..; move it"),
        ("variants = [{name = 'a', base_url = 'http://a/v1'}]", "a sweep has one base_url"),
        ("models = ['m']\nvariants = [{name = 'a', prompt = 'absent'}]", "absent cannot be read"),
        ("provider = 'a'\nproviders = ['b']", "are the same key"),
        ("closed_book = 'no'", "closed_book must be true or false"),
        ("models = ['m']\nprompt = \"a\\u0000\"", "cannot be read"),
    ],
)
def test_a_bad_variant_is_explained(read, text, problem):
    with pytest.raises(UsageError, match=problem):
        read(text)
