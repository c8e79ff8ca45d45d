"""Each lead step is a permutation, and its machine code does what its formula says."""

import pytest

from nxrev_tasks.checks.tower import emulate
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower import curve
from nxrev_tasks.families.tower.elf import floor_file
from nxrev_tasks.families.tower.language import FloorCode, Word
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.x86 import Assembler, LineCompiler, local_homes

# A floor's words are random, so a fault at one of these would show in no tower.
EDGES = [0, 1, 2, 0xFFFF, 0x10000, 0x7FFFFFFF, 0x80000000, 0x80808080, 0xFFFE0001, MASK - 4, MASK]


def drawn(kind):
    return kind(SeededRandom("test", 0), range(4), ())


def cases(step, count):
    rng = SeededRandom("cases", 0)
    for _ in range(count):
        choices = [*rng.shuffled(EDGES)[:2], rng.between(0, MASK), rng.between(0, MASK)]
        key, *words = (Word(rng.pick(choices)) for _ in range(1 + step.width))
        yield key, words


def each_lead_step(test):
    return pytest.mark.parametrize("kind", curve.LEAD_STEPS, ids=lambda kind: kind.__name__)(test)


@each_lead_step
def test_backward_undoes_forward(kind):
    step, moved = drawn(kind), 0
    step.keep = Word
    for key, words in cases(step, 150):
        results = step.forward(key, words)
        assert step.backward(key, results) == words
        moved += results != words
    assert moved > 30


@each_lead_step
def test_the_machine_code_agrees(kind):
    step = drawn(kind)
    code = FloorCode(SeededRandom("test", 0))
    given, step.keep = code.table([0] * 5), code.let
    results = step.forward(given(0), [given(1 + i) for i in range(step.width)])
    code.let(sum(result * (2 * i + 1) for i, result in enumerate(results)))  # it stays in eax
    lines, text = code.take_lines(), Assembler()
    LineCompiler(text, local_homes(lines)).function(lines)
    step.keep = Word
    for key, words in cases(step, 25):
        wanted = sum(result * (2 * i + 1) for i, result in enumerate(step.forward(key, words)))
        assert emulate(floor_file([key, *words], text), []) == wanted, (key, words)
