import pytest

from support.openrouter import openrouter
from support.proxy import KEY
from support.upstream import MODEL, Upstream, model_entry

ROWS = [
    MODEL,
    model_entry("test/chat-only", supported_parameters=["max_tokens"]),
    model_entry("test/mixer", architecture={"tokenizer": "Router"}),
    model_entry("test/vague", context_length=None, top_provider=None, pricing=None),
    model_entry("test/chooser", pricing={"prompt": "-1"}),
    model_entry("test/newest", alias_target={"slug": MODEL}),
    model_entry("test/calm", reasoning={"default_enabled": False}),
    {"id": "Org/VLLM", "max_model_len": 32768},
    {"id": "local.gguf", "meta": {"n_ctx": 8192, "n_ctx_train": 131072}},
]


@pytest.fixture(scope="module")
def upstream():
    with openrouter(models=ROWS, key=KEY) as upstream:
        prices = {"prompt": "1", "completion": "2", "input_cache_write": "3"}
        upstream.endpoints = [
            {
                "tag": "small/fp8",
                "context_length": 64_000,
                "max_completion_tokens": 8000,
                "pricing": prices,
            },
            {"tag": "large", "context_length": 400_000, "max_completion_tokens": 128_000},
        ]
        yield upstream
    assert not upstream.requests


@pytest.fixture
def check(proxy, upstream):
    def check(name, key=KEY, remaining=None, **model):
        upstream.limit_remaining = remaining
        proxy.use(None, key, **upstream.settings)
        return proxy.control.post("/models/check?output=262144", json={"id": name, **model})

    return check


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (MODEL, {"revision": f"{MODEL}-20260101", "reasoning_off": False}),
        ("test/calm", {"reasoning_off": True}),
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
        (MODEL, " ", "no API key"),
        (f"{MODEL}:batch", KEY, "in batches"),
        ("openai/gpt-chat-latest", KEY, "alias"),
        ("test/newest", KEY, "alias"),
        ("test/chooser", KEY, "routes to other models"),
    ],
)
def test_bad_input_gets_one_line(check, name, key, words):
    response = check(name, key)
    assert response.status_code == (403 if key == "wrong" else 400)
    assert words in response.text
    assert response.text.isprintable()


def test_a_pinned_provider_has_its_own_limits_and_prices(check):
    model = check(MODEL, providers=["Small", "large"]).json()
    assert (model["context_length"], model["max_output_tokens"]) == (64_000, 8000)
    assert model["prices"] == {"input": 1, "output": 2, "cache_read": None, "cache_write": 3}
    assert "choose from small/fp8, large" in check(MODEL, providers=["none"]).text


@pytest.mark.parametrize(
    ("remaining", "status", "words"),
    [(0, 403, "spending limit"), (0.1, 400, "--max-output-tokens below 50000"), (0.3, 200, MODEL)],
)
def test_the_key_must_afford_one_whole_reply(check, remaining, status, words):
    response = check(MODEL, remaining=remaining)
    assert (response.status_code, words in response.text) == (status, True)


@pytest.mark.parametrize("models", [None, 401])
def test_at_another_server_the_first_call_decides(proxy, models):
    with Upstream(models=models, key=KEY) as other:
        proxy.use(other.url, None)
        assert proxy.control.post("/models/check", json={"id": "any"}).json()["id"] == "any"
        pinned = proxy.control.post("/models/check", json={"id": "any", "providers": ["a"]})
    assert "only OpenRouter" in pinned.text


def test_an_unreachable_server(proxy):
    with Upstream() as upstream:
        proxy.use(upstream.url.replace("http:", "https:"))
        response = proxy.control.post("/models/check", json={"id": MODEL})
    assert response.status_code == 400
    assert "cannot reach" in response.text


def test_openrouter_must_give_a_list(proxy):
    with openrouter(models=None) as upstream:
        proxy.use(None, **upstream.settings)
        assert "no model list" in proxy.control.post("/models/check", json={"id": MODEL}).text
