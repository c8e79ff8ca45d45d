import re
import shlex
from types import SimpleNamespace

from nxrev_core.taskspec.answer import AnswerKey
from nxrev_runner.attempt.reference import reference_script
from nxrev_runner.attempt.setup import setup_from

TASK = SimpleNamespace(answer=AnswerKey(flag="x"))
SETUP = setup_from("reference", {})


def test_the_solver_arrives_as_it_was_written():
    solver = "found = 'a'\nprint(f\"ANSWER: {found}\")  # $HOME `x` \\\n"
    solve, _ = reference_script(SimpleNamespace(task=TASK, solver=solver, decompile=None), SETUP)
    assert "{found}" not in solve.arguments["command"]
    assert shlex.split(solve.arguments["command"]) == ["python3", "-c", solver]


def test_an_error_from_the_decompiler_is_not_taken_for_c():
    _, solve, _ = reference_script(
        SimpleNamespace(task=TASK, solver="pass", decompile={"target": "a"}), SETUP
    )
    assert re.search(solve.expect, "void main(void)\n\n{\n  return;\n}")
    assert not re.search(solve.expect, "No function main (did you mean entry?); list them")
