import os

import pytest

from nxrev_core.api_keys import OPENROUTER_VARIABLE, OTHER_VARIABLE
from nxrev_core.errors import UsageError
from nxrev_runner.attempt.model_access import (
    checked_base_url,
    find_key,
    model_from,
    upstream_for,
)


@pytest.fixture(autouse=True)
def no_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(OPENROUTER_VARIABLE, raising=False)
    monkeypatch.delenv(OTHER_VARIABLE, raising=False)


@pytest.mark.parametrize(
    "saved",
    [
        "OPENROUTER_API_KEY=sk-1",
        "\ufeffOPENROUTER_API_KEY=sk-1\r\nOTHER=2\r\n",
        'export OPENROUTER_API_KEY = "sk-1" # mine\n',
        "# keys\nOPENROUTER_API_KEY='sk-1 '\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_key_in_a_file_as_people_save_it(tmp_path, saved, encoding):
    text = saved if encoding == "utf-8" else saved.removeprefix("\ufeff")
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    assert find_key() == "sk-1"
    assert OPENROUTER_VARIABLE not in os.environ


def test_the_environment_wins_unless_it_is_blank(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text(f"{OPENROUTER_VARIABLE}=sk-file")
    monkeypatch.setenv(OPENROUTER_VARIABLE, "sk-env\r")
    assert find_key() == "sk-env"
    monkeypatch.setenv(OPENROUTER_VARIABLE, "")
    assert find_key() == "sk-file"


def test_a_mangled_key_is_refused_and_not_shown(monkeypatch):
    monkeypatch.setenv(OPENROUTER_VARIABLE, "sk-secret\nmore")
    with pytest.raises(UsageError, match="copy the key again") as refusal:
        find_key()
    assert "sk-secret" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-8-sig"])
def test_a_key_appended_in_another_encoding(tmp_path, encoding):
    (tmp_path / ".env").write_bytes(b"A=1\r\n" + f"{OPENROUTER_VARIABLE}=sk-1\r\n".encode(encoding))
    assert find_key() == "sk-1"


@pytest.mark.parametrize(
    "line",
    ["{}: sk-secret", '{}="sk-secret', "set {}=sk-secret", '"{}=sk-secret"', "$env:{}=sk-secret"],
)
def test_a_broken_key_line_gets_the_right_form(tmp_path, line):
    (tmp_path / ".env").write_text(line.format(OPENROUTER_VARIABLE))
    with pytest.raises(UsageError, match=rf"the line {OPENROUTER_VARIABLE}=\.\.\. in \.env"):
        upstream_for(model_from("m", None))
    (tmp_path / ".env").write_text(f"my own notes\n{OPENROUTER_VARIABLE.lower()}=sk-1\n")
    assert find_key() == "sk-1"


@pytest.mark.parametrize(
    ("base_url", "key"),
    [
        (None, "for-openrouter"),
        ("HTTPS://OpenRouter.ai:443/api/v1/", "for-openrouter"),
        ("https://eu.openrouter.ai/api/v1", "for-openrouter"),
        ("http://openrouter.ai/api/v1", "for-others"),
        ("https://openrouter.ai.example/api/v1", "for-others"),
        ("https://myopenrouter.ai/api/v1", "for-others"),
        ("https://\u043epenrouter.ai/api/v1", "for-others"),
        ("https://gateway.example/openrouter.ai/api/v1", "for-others"),
        ("http://127.0.0.1:8000/v1", "for-others"),
    ],
)
def test_each_server_has_its_own_key(tmp_path, base_url, key):
    saved = f"{OPENROUTER_VARIABLE}=for-openrouter\n{OTHER_VARIABLE}=for-others\n"
    (tmp_path / ".env").write_text(saved)
    assert upstream_for(model_from("m", base_url)).api_key == key


def test_only_openrouter_needs_a_key(tmp_path):
    (tmp_path / ".env").mkdir()  # a virtual environment of that name
    assert upstream_for(model_from(" Reference", None)) is None
    assert upstream_for(model_from("m", "http://127.0.0.1:8000/v1")).api_key is None
    with pytest.raises(UsageError, match=OPENROUTER_VARIABLE):
        upstream_for(model_from("m", None))


@pytest.mark.parametrize(
    ("given", "root"),
    [
        (" HTTP://LocalHost:8000/v1/ ", "http://localhost:8000/v1"),
        ("http://[::1]:8000/v1/chat/completions", "http://[::1]:8000/v1"),
        ("https://openrouter.ai/api/v1/", None),
    ],
)
def test_base_url_is_made_plain(given, root):
    assert checked_base_url(given) == root


@pytest.mark.parametrize(
    "given",
    [
        "",
        "localhost:8000",
        "ftp://localhost/v1",
        "http://",
        "http://local host/v1",
        "http://localhost:99999/v1",
        "http://localhost:hunter2/v1",
        "http://me:hunter2@localhost/v1",
        "http://localhost/v1?key=hunter2",
    ],
)
def test_a_bad_base_url_is_refused_and_not_shown(given):
    with pytest.raises(UsageError, match="--base-url") as refusal:
        checked_base_url(given)
    assert "hunter2" not in str(refusal.value)
