import asyncio

import pytest

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import Upstream as Settings
from nxrev_proxy import link, models
from support.proxy import KEY
from support.upstream import MODEL, Upstream, model_entry

ROWS = [
    MODEL,
    model_entry("test/chat-only", supported_parameters=["max_tokens"]),
    model_entry("test/mixer", architecture={"tokenizer": "Router"}),
    model_entry("test/vague", context_length=None, top_provider=None, pricing={"prompt": "-1"}),
    {"id": "Org/VLLM", "max_model_len": 32768},
    {"id": "local.gguf", "meta": {"n_ctx": 8192, "n_ctx_train": 131072}},
]


@pytest.fixture
def check(proxy):
    def check(name, key=KEY, rows=ROWS, needed_key=KEY):
        with Upstream(models=rows, key=needed_key) as upstream:
            proxy.use(upstream.url, key)
            response = proxy.control.post("/models/check", json={"id": name})
            assert not upstream.requests
            return response

    return check


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (MODEL, {"revision": f"{MODEL}-20260101", "prices": {"input": 1e-6, "output": 2e-6}}),
        (" Test/MODEL", {"id": MODEL, "context_length": 400_000, "max_output_tokens": 128_000}),
        (f"{MODEL}:Nitro", {"id": f"{MODEL}:nitro", "context_length": 400_000}),
        ("test/vague", {"context_length": None, "max_output_tokens": None, "prices": None}),
        ("org/vllm", {"id": "Org/VLLM", "context_length": 32768}),
        ("local.gguf", {"context_length": 8192}),
    ],
)
def test_a_model_is_filled_in(check, name, expected):
    settings = check(name).json()
    assert {field: settings[field] for field in expected} == expected


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("test/modle", KEY, f"did you mean {MODEL}"),
        ("a\n\x1b[2Jb", KEY, "unknown model"),
        (f"{MODEL}:free", KEY, "unknown model"),
        ("test/chat-only", KEY, "cannot call tools"),
        (f"{MODEL}:ONLINE", KEY, "searches the web"),
        (f"{MODEL}@preset/mine", KEY, "preset"),
        ("~test/model-latest", KEY, "alias"),
        ("openrouter/auto", KEY, "routes to other models"),
        ("test/mixer", KEY, "routes to other models"),
        (MODEL, "wrong", "refused the API key"),
        (MODEL, None, "needs an API key"),
    ],
)
def test_bad_input_gets_one_line(check, name, key, words):
    response = check(name, key)
    assert response.status_code == (403 if key == "wrong" else 400)
    assert words in response.text
    assert response.text.isprintable()


def test_another_server_needs_no_key_and_no_list(check):
    assert check("any", key=None, rows=None, needed_key=None).json()["id"] == "any"


def test_an_unreachable_server(proxy):
    with Upstream() as upstream:
        proxy.use(upstream.url.replace("http:", "https:"))
        response = proxy.control.post("/models/check", json={"id": MODEL})
    assert response.status_code == 400
    assert "cannot reach" in response.text


@pytest.mark.parametrize(("key", "words"), [(" ", "no API key"), (KEY, "no model list")])
def test_openrouter_needs_a_key_and_a_list(monkeypatch, key, words):
    async def check():
        async with link.new_session() as session:
            await models.check(link.Link(session, Settings(api_key=key)), ModelSettings(id=MODEL))

    with Upstream(models=None) as upstream, pytest.raises(UsageError, match=words):
        monkeypatch.setattr(link, "OPENROUTER_URL", upstream.url)
        monkeypatch.setattr(link, "is_openrouter", bool)
        asyncio.run(check())
