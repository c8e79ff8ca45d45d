"""What the families have in common."""

from pathlib import Path
from string import Template, ascii_letters, digits

from nxrev_core.records.attempt import Checkpoint
from nxrev_tasks.families.common.seeded_random import SeededRandom

FLAG_FORMAT = "fresh{...}"
_EMULATOR_IMPORT = "from nxrev_tasks.families.common.emulator import Machine\n"


def draw_flag(rng: SeededRandom, shortest: int, longest: int) -> str:
    inside = rng.between(shortest, longest) - len("fresh{}")
    return "fresh{" + "".join(rng.pick(ascii_letters + digits + "_") for _ in range(inside)) + "}"


def fill(template: str, **values: object) -> str:
    return Template(_read(template)).substitute(values)


def solver_source(family: str) -> str:
    """A solver has to stand alone, so the emulator's source takes the place of its import."""
    return _read(f"{family}/solver.py").replace(_EMULATOR_IMPORT, _read("common/emulator.py"))


def _read(path: str) -> str:
    return (Path(__file__).parents[1] / path).read_text(encoding="utf-8")


def number_pattern(number: int) -> str:
    return rf"\b({number}|0x0*{number:x})(u?l{{0,2}})\b"


def count_pattern(number: int, nouns: str) -> str:
    """The number close to a word that starts with one of `nouns`, which are alternatives."""
    value = number_pattern(number)
    return rf"\b({nouns})[^\n\d]{{0,30}}{value}|{value}[^\n\d]{{1,20}}\b({nouns})"


def length_checkpoint(length: int) -> Checkpoint:
    """Reached by fetching the comparison with the length, or by stating or using the number."""
    value = number_pattern(length)
    return Checkpoint(
        name="finds the length",
        pattern=rf"{count_pattern(length, 'len|char|byte')}|(range\(|\b[ln] ?= ?){value}",
        by_model=True,
        output=rf"[!=]= {value}",
        needed=True,
    )
