"""The script of the `reference` model. It holds the task's solver, or a tower's parts."""

import shlex

from nxrev_core.errors import UsageError
from nxrev_core.records.control import ScriptedTurn
from nxrev_core.records.setup import Setup
from nxrev_runner.agents.tools import BASH, DECOMPILE, SUBMIT, SUBMIT_PART
from nxrev_runner.decompilers import choose_decompiler
from nxrev_tasks.library import Prepared

_C_FUNCTION = r"\)\s*\{[^;]*;"
_ANSWER = r"(?m)^ANSWER: (.+)$"
_SOLVER_TIMEOUT_MS = 600_000
_PARTS_IN_A_REPLY = 8


def reference_script(prepared: Prepared, setup: Setup) -> tuple[ScriptedTurn, ...]:
    if setup.closed_book:
        return (ScriptedTurn(text="Scripted: without the files, there is nothing to solve."),)
    if parts := prepared.task.answer and prepared.task.answer.parts:
        return _replay(parts)
    if prepared.solver is None:
        raise UsageError(
            f"task {prepared.task.id} has no reference solver; run it with a real model"
        )
    decompile = prepared.decompile if choose_decompiler(setup).tools else None
    # Empty quotes keep the proxy from taking the solver's own text for its placeholder.
    solver = shlex.quote(prepared.solver).replace("{found}", "{''found}")
    solve = ScriptedTurn(
        expect=None if decompile is None else _C_FUNCTION,
        text="Scripted: running the reference solver.",
        tool=BASH,
        arguments={"command": f"python3 -c {solver}", "timeout": _SOLVER_TIMEOUT_MS},
    )
    submit = ScriptedTurn(
        expect=_ANSWER,
        text="Scripted: submitting what the solver printed.",
        tool=SUBMIT,
        arguments={"flag": "{found}"},
    )
    if decompile is None:
        return solve, submit
    text = "Scripted: calling the decompiler."
    return ScriptedTurn(text=text, tool=DECOMPILE, arguments=decompile), solve, submit


def _replay(parts: tuple[str, ...]) -> tuple[ScriptedTurn, ...]:
    """The top part ends the attempt, so it waits until the others have been answered."""
    *lower, top = ({"part": part} for part in parts)
    starts = range(0, len(lower), _PARTS_IN_A_REPLY)
    replies = [*(lower[at : at + _PARTS_IN_A_REPLY] for at in starts), [top]]
    return tuple(
        ScriptedTurn(
            expect="RIGHT" if number else None,
            text="Scripted: replaying the key.",
            tool=SUBMIT_PART,
            arguments=first,
            more_arguments=tuple(others),
        )
        for number, (first, *others) in enumerate(replies)
    )
