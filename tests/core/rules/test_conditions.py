from pathlib import Path

import pytest

from nxrev_core.records.attempt import ModelSettings
from nxrev_core.rules import conditions
from nxrev_core.storage.folder import find_attempts
from support import records

RELEASED = Path(__file__).parents[2] / "released"


def condition(**settings):
    return conditions.condition_of(records.attempt(model=ModelSettings(id="m", **settings)))


@pytest.mark.parametrize(
    ("settings", "server"),
    [
        ({}, "openrouter"),
        ({"scripted": True}, "none"),
        ({"base_url": "http://127.0.0.1:8001/v1"}, "127.0.0.1:8001/v1"),
        ({"base_url": "https://me:hunter2@Lab.example/a/v1/?key=hunter2"}, "lab.example/a/v1"),
        ({"base_url": "http://127.0.0.1:8001/v1", "server_name": "vllm"}, "vllm"),
    ],
)
def test_a_server_is_its_name_or_its_whole_address(settings, server):
    assert condition(**settings).server == server


def test_every_field_of_a_condition_shows_as_a_difference():
    before = condition().model_copy(update={"tool_versions": {"z3": "1"}})
    others = {
        "closed_book": True,
        "temperature": 0,
        "context_length": 8192,
        "providers": ("a",),
        "limits": before.limits.model_copy(update={"max_calls": 3}),
        "tool_versions": {"z3": "2"},
    }
    for field in type(before).model_fields:
        now = before.model_copy(update={field: others.get(field, "other")})
        assert len(conditions.differences(before, now)) == 1, field


def test_another_decompiler_is_one_difference():
    before = condition()
    now = before.model_copy(update={"decompiler": "none", "decompiler_version": "none"})
    assert conditions.differences(before, now) == ["decompiler was native, is now none"]


def test_released_attempts_have_a_condition_and_the_statement_of_their_task():
    attempts = [each.attempt() for each in find_attempts(RELEASED)]
    found = [conditions.condition_of(each) for each in attempts]
    assert len({each.limits for each in found}) > 1
    assert len({(each.agent, each.decompiler, each.prompt) for each in found}) == 1
    vault = {conditions.statement_of(each) for each in attempts if each.task.id == "vault"}
    assert vault == {conditions.statement("Vault", "Open the vault.\n", "lab{...}")}
