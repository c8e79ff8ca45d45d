"""The one message that the agent starts from: our template's, or the user's."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.limits import MAX_WRONG_PARTS
from nxrev_core.records.setup import Setup
from nxrev_core.storage import store
from nxrev_core.storage.places import expanded
from nxrev_core.taskspec.task import Task
from nxrev_core.text import decode_saved, one_line
from nxrev_runner.agents.tools import SUBMIT, SUBMIT_PART
from nxrev_runner.decompilers import choose_decompiler
from nxrev_runner.decompilers.base import IMPORT
from nxrev_runner.sandbox.inside.layout import COMMAND_SECONDS, WORK

MAX_TEMPLATE_BYTES = 1 << 20

_OURS = package_files("nxrev_runner.attempt").joinpath("prompt.md.j2").read_text("utf-8")
# All that a template sees of a task. Its id is left out, since a seed gives the answer away.
_TASK_KEYS = ("title", "description", "flag_format")
_JINJA = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)


def template_of(setup: Setup) -> str:
    return setup.prompt or _OURS


def render_prompt(task: Task, files: Iterable[str], setup: Setup) -> str:
    if task.floors and setup.ungraded:
        raise UsageError(f"task {task.id} is graded floor by floor; leave out --ungraded")
    about = {key: getattr(task, key) or "" for key in _TASK_KEYS}
    setup = setup.model_copy(update={"limits": task.limits_from(setup.limits)})
    variables = _variables(about, files, setup, task.floors)
    try:
        if (prompt := _compiled(template_of(setup)).render(variables)).strip():
            return prompt
        problem = "is empty"
    except Exception as error:  # a template is a program, and can raise anything
        problem = f"fails ({one_line(str(error))})"
    raise UsageError(f"the prompt for task {task.id} {problem}; correct the template")


def read_template(path: Path) -> str:
    """Its text, once it is known to name nothing unknown, in any of its branches."""
    example = _variables(
        dict.fromkeys(_TASK_KEYS, "text"), ["file"], Setup(model=ModelSettings(id=""))
    )
    try:
        saved = decode_saved(store.read_bytes(expanded(path), MAX_TEMPLATE_BYTES))
        source = saved.replace("\r\n", "\n")
        if not source.strip():
            raise UsageError("is empty; write the prompt in it")
        for name, known in _unknown_names(_JINJA.parse(source), example):
            raise UsageError(
                f"has the unknown variable {name}{did_you_mean(name, known)}; "
                f"use one of {', '.join(known)}"
            )
        return source
    except OSError as error:
        problem = f"cannot be read: {error.strerror}; check the path"
    except TemplateSyntaxError as error:
        problem = f"is no Jinja template ({error.message}); correct line {error.lineno}"
    except UnicodeError:
        problem = "is no text; save it as UTF-8"
    except (ValueError, RecursionError) as error:
        problem = f"cannot be read ({error}); correct it"
    except UsageError as error:
        problem = str(error)
    raise UsageError(one_line(f"the prompt {path} {problem}", 1000))


def _variables(
    task: dict[str, str], files: Iterable[str], setup: Setup, floors: int | None = None
) -> dict[str, Any]:
    return {
        "task": task,
        "files": [] if setup.closed_book else sorted(files),
        "limits": dict(setup.limits),
        "decompiler": bool(choose_decompiler(setup).tools),
        "can_import": IMPORT in choose_decompiler(setup).tools,
        "closed_book": setup.closed_book,
        "ungraded": setup.ungraded,
        "command_seconds": COMMAND_SECONDS,
        "work": WORK,
        "submit": SUBMIT,
        "floors": floors,
        "submit_part": SUBMIT_PART,
        "max_wrong_parts": MAX_WRONG_PARTS,
    }


def _unknown_names(tree: nodes.Template, known: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Each with the names that could stand in its place."""
    ours = meta.find_undeclared_variables(tree)
    yield from ((name, list(known)) for name in sorted(ours - set(known)))
    for part in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match part:
            case (
                nodes.Getattr(node=nodes.Name(name=name), attr=key)
                | nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=key))
            ):
                table = known[name] if name in ours and name in known else None
                if isinstance(table, dict) and key not in table and not hasattr(table, str(key)):
                    yield f"{name}.{key}", [f"{name}.{each}" for each in table]


@cache
def _compiled(source: str) -> Template:
    return _JINJA.from_string(source)
