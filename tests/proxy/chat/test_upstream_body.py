import pytest

from nxrev_core.records.attempt import ModelSettings
from nxrev_proxy.chat.request import ChatRequest
from nxrev_proxy.chat.upstream_body import upstream_body

ROLES = ["system", "user", "assistant", "tool", "assistant", "tool"]
REQUEST = ChatRequest([{"role": role, "content": "text"} for role in ROLES], [])
PINNED = {"order": ["a"], "allow_fallbacks": False}


def body(session_id, id="m", **model):
    return upstream_body(REQUEST, ModelSettings(id=id, **model), 9, session_id)


def test_openrouters_fields_go_to_openrouter_alone():
    settings = {"providers": ["a"], "deny_data_collection": True, "reasoning_effort": "low"}
    common = {"model": "m", "messages": REQUEST.messages, "stream": False, "max_tokens": 9}
    assert body(None, **settings) == common | {"reasoning_effort": "low"}
    sent = body("attempt-1", **settings)
    off = {plugin["id"] for plugin in sent.pop("plugins") if plugin["enabled"] is False}
    assert off == {"web", "fusion", "context-compression", "response-healing"}
    assert sent == common | {
        "session_id": "attempt-1",
        "provider": PINNED | {"data_collection": "deny"},
        "reasoning": {"effort": "low"},
    }
    assert "provider" not in body("attempt-1")


@pytest.mark.parametrize(
    ("model", "session_id", "marked"),
    [
        ("anthropic/claude-x", "s", [0, 3, 5]),
        ("claude-x", None, [0, 3, 5]),
        ("qwen/qwen3-max", "s", [0, 3, 5]),
        ("qwen/qwen3-max", None, []),
        ("openai/gpt-5", "s", []),
    ],
)
def test_cache_marks_sit_on_text_parts(model, session_id, marked):
    part = {"type": "text", "text": "text", "cache_control": {"type": "ephemeral"}}
    assert body(session_id, model)["messages"] == [
        {"role": role, "content": [part] if place in marked else "text"}
        for place, role in enumerate(ROLES)
    ]
