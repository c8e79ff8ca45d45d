import pytest

from nxrev import main
from nxrev_runner import live_check
from support.in_process import services_in_process
from support.upstream import MODEL, HttpError, Say, Tool, Upstream

pytestmark = pytest.mark.slow

KEY = "sk-or-v1-0123456789abcdef"


@pytest.fixture
def doctor(doctor_with_children):
    with services_in_process():
        yield doctor_with_children


@pytest.fixture
def doctor_with_children(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NXREV_API_KEY", KEY)

    def call(*arguments):
        status = main.invoke(["doctor", *arguments])
        out, err = capsys.readouterr()
        assert KEY not in out + err
        assert not list(tmp_path.iterdir())
        assert (status, len(err.splitlines())) == ((0, 0) if out else (2, 1))
        return out or err

    return call


def live(upstream, model=MODEL):
    return "--live", "--model", model, "--base-url", upstream.url


def test_one_small_streamed_call_and_its_cost(doctor_with_children):
    with Upstream(Say(tools=[Tool("ping")], cost=0.000021), key=KEY) as upstream:
        said = doctor_with_children(*live(upstream))
    [request] = upstream.requests
    assert (request.body["stream"], request.body["max_tokens"]) == (True, 256)
    assert f"ok  model: {MODEL}, served by TestCloud, context 400,000 tokens" in said
    assert "ok  tool call" in said
    assert "100 tokens in, 20 out, $0.000021" in said


def test_a_bare_server_that_refuses_max_tokens_and_calls_no_tool(doctor):
    steps = [HttpError(400, "max_tokens is not supported"), Say("Hi.", usage=None)]
    with Upstream(steps, models=None) as upstream:
        said = doctor(*live(upstream))
    assert "no  tool call" in said
    assert "tokens not reported, cost not reported" in said


@pytest.mark.parametrize(
    ("step", "key", "model", "words", "requests"),
    [
        (Say("Hi."), "another", MODEL, "set a valid key as NXREV_API_KEY", 1),
        (Say("Hi."), KEY, "test/modle", "unknown model", 0),
        (HttpError(402, f"no credit\non {KEY}"), KEY, MODEL, "and its credit", 1),
        (Say("Hi.", end="cut"), KEY, MODEL, "failed (cut;", 1),
        (Say(), KEY, MODEL, "(empty; 200 tokens in, 40 out, $0.002000)", 2),
    ],
)
def test_a_failure_is_one_line(doctor, step, key, model, words, requests):
    with Upstream(step, key=key) as upstream:
        assert words in doctor(*live(upstream, model))
    assert len(upstream.requests) == requests


def test_a_silent_server_is_given_up_on(doctor, monkeypatch):
    monkeypatch.setattr(live_check, "WAIT_SECONDS", 2)
    with Upstream(Say(end="stall")) as upstream:
        assert "no answer in 2 s" in doctor(*live(upstream))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--live"], "add --model"),
        (["--model", MODEL], "add --live"),
        (["--live", "--model", "reference"], "name a real model"),
        (["--live", "--model", MODEL, "--base-url", "nonsense"], "--base-url is no"),
    ],
)
def test_bad_options(doctor, arguments, words):
    assert words in doctor(*arguments)
