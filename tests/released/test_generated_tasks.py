"""A published `machine-42` stays the same task for good. Never change a line of the hashes."""

import hashlib
import json
from pathlib import Path

import pytest

from nxrev_tasks.families.embedded import generator as embedded
from nxrev_tasks.families.registry import FAMILIES, demo

PINNED = json.loads(Path(__file__).with_name("generated_tasks.json").read_text())


def digest(content):
    return hashlib.sha256(content).hexdigest()[:24]


def sources_alone(files):
    """`embedded` is built with the host's Go, so its source stands for its program."""
    return b"".join(name.encode() + b"\0" + files[name] for name in sorted(files))


@pytest.mark.parametrize("name", PINNED)
def test_a_seed_gives_the_released_task(name, monkeypatch):
    monkeypatch.setattr(embedded, "compile_go", sources_alone)
    family, _, seed = name.partition("-")
    generated = FAMILIES[family](int(seed)) if seed else demo()
    task = generated.task
    assert PINNED[name] == {
        "files": {file: digest(content) for file, content in generated.build().items()},
        "text": digest(f"{task.title}\n{task.description}\n{task.flag_format}".encode()),
        "key": digest((task.answer.flag or task.answer.kakuro).encode()),
    }
