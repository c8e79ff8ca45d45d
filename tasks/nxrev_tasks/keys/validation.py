"""Faults in an answer key that only trying it can show. They are found before money is spent."""

from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.kakuro import Kakuro
from nxrev_grader.checking import check, isolation_obstacle

_PROBE = "this is not the answer"
_SOLVE_MILLISECONDS = 5000


def key_problem(key: AnswerKey) -> str | None:
    if key.kakuro and _has_no_solution(Kakuro.parse(key.kakuro)):
        return "the Kakuro grid has no solution; correct its sums"
    if key.checker and isolation_obstacle():
        return None  # the grader's container may be able to run it, and tries before each attempt
    if message := check(key, _PROBE).message:
        return f"given a wrong answer, {message}; correct it so that it decides every answer"
    return None


def _has_no_solution(puzzle: Kakuro) -> bool:
    """False also where that cannot be proved in a few seconds."""
    import z3  # slow to import

    context = z3.Context()  # the default one is not safe between threads
    digits = [z3.Int(f"cell{cell}", context) for cell in range(puzzle.size)]
    solver = z3.Solver(ctx=context)
    solver.set(timeout=_SOLVE_MILLISECONDS)
    solver.add(*(z3.And(digit >= 1, digit <= 9) for digit in digits))
    for run in puzzle.runs:
        cells = [digits[cell] for cell in run.cells]
        solver.add(z3.Sum(cells) == run.total, z3.Distinct(cells))
    return bool(solver.check() == z3.unsat)
