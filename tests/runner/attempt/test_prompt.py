import pytest

from nxrev_core.errors import UsageError
from nxrev_core.taskspec.task import Task
from nxrev_runner.attempt.prompt import render_prompt
from nxrev_runner.attempt.setup import setup_from

TASK = Task(
    id="vault",
    title="Vault",
    description="Open the vault.",
    flag_format="lab{...}",
    files=["vault"],
    answer={"flag": "key"},
)


def prompt(**options):
    return render_prompt(TASK, ["vault"], setup_from("m", options))


@pytest.fixture
def own(tmp_path):
    def render(source, **options):
        (tmp_path / "p.j2").write_bytes(source if isinstance(source, bytes) else source.encode())
        return prompt(prompt=tmp_path / "p.j2", **options)

    return render


def test_it_speaks_of_nothing_that_the_agent_lacks():
    lines = [line for line in prompt().split("\n") if "ghidra" not in line]
    assert prompt(decompiler="none").split("\n") == lines
    closed = prompt(closed_book=True)
    assert not [word for word in ("ghidra", "shell", "task/", "\n\n\n") if word in closed]
    assert all(word in closed for word in ("Open the vault.", "lab{...}", "grader_submit_flag"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_gets_our_variables_however_it_was_saved(own, encoding):
    source = "{{ task.title }}\r\n{% for n in range(1) %}{{ files[n] }}{% endfor %} {{ submit }}"
    assert own(source.encode(encoding)) == "Vault\nvault grader_submit_flag"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{{ tsak.title }}", "unknown variable tsak .did you mean task"),
        ("{% if closed_book %}{{ hint }}{% endif %}Go.", "unknown variable hint"),
        ("{{ task.answer | default('') }}", "unknown variable task.answer"),
        ("{% if false %}{{ task['solver'] }}{% endif %}Go.", "unknown variable task.solver"),
        ("{{ limits.calls }}", "unknown variable limits.calls"),
        ("{% set t = task %}{{ t.answer }}", "fails .*answer"),
        ("{{ task.__class__.__mro__ }}", "fails .*unsafe"),
        ("{% include 'other' %}", "fails"),
        ("Go.\n{{ task", "correct line 2"),
        ("{{ work | nothing }}", "no Jinja template"),
        (" \n", "is empty"),
        ("{# nothing #}", "is empty"),
        (b"\xff\xd8\xff\xe0", "save it as UTF-8"),
        pytest.param("x" * (2 << 20), "over 1 MiB", id="large"),
    ],
)
def test_a_bad_template_is_refused(own, source, problem):
    with pytest.raises(UsageError, match=problem):
        own(source)
