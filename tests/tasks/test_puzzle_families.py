"""The families machine, dwarf and kakuro. Their programs are our own, so the tests run them."""

import base64
import io
import re
import subprocess
from collections import Counter
from itertools import combinations
from string import ascii_lowercase, digits

import pytest
from elftools.elf.elffile import ELFFile

from nxrev_core.taskspec.kakuro import Kakuro
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.dwarf import generator as dwarf
from nxrev_tasks.families.kakuro import generator as kakuro
from nxrev_tasks.families.machine import generator as machine

FAMILIES = [machine, dwarf, kakuro]
SEEDS = range(2, 7)  # the end-to-end tests have seed 1
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.FAMILY)


@pytest.fixture
def build(tmp_path, usual_cache):
    def run(generated):
        files = {}
        for name, content in generated.build().items():
            files[name] = tmp_path / name
            files[name].write_bytes(content)
            files[name].chmod(0o700)
        return files

    return run


def program_accepts(files, answer):
    ran = subprocess.run([*files.values(), answer], capture_output=True, timeout=30)
    assert (ran.returncode, ran.stdout.split()[-1]) in {(0, b"Correct!"), (1, b"Wrong.")}
    return ran.returncode == 0


def near_misses(answer, letters):
    rng, misses = SeededRandom("near misses", 0), {"", answer + "x", answer + " 1", answer * 2}
    for n, letter in enumerate(answer):
        before, after = answer[:n], answer[n + 1 :]
        misses |= {
            before + rng.pick(letters) + after,
            before + after,
            before + letter * 2 + after,
            before + after[:1] + letter + after[1:],
        }
    return sorted(misses - {answer})


def rearranged(answer, grid):
    """Answers with the same sums: +d, -d, +d, -d at the corners of a rectangle."""
    mates = {pair for run in grid.runs for pair in combinations(run.cells, 2)}

    for (a, b), (c, d) in combinations(sorted(mates), 2):
        if b < c and {(a, c), (b, d)} <= mates and not {(a, d), (b, c)} & mates:
            for change in (-3, -2, -1, 1, 2, 3):
                cells = [int(digit) for digit in answer.split()]
                for cell, sign in ((a, 1), (b, -1), (c, -1), (d, 1)):
                    cells[cell] += sign * change
                if set(cells) <= set(range(1, 10)):
                    yield " ".join(map(str, cells))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", [machine, dwarf], ids=lambda family: family.FAMILY)
def test_the_solver_finds_the_flag_and_the_program_takes_no_other(family, seed, build, solve):
    generated = family.generate(seed)
    flag, files = generated.task.answer.flag, build(generated)
    assert solve(generated.task.solver, files) == flag
    assert program_accepts(files, flag)
    assert not [miss for miss in near_misses(flag, flag) if program_accepts(files, miss)]
    body = flag[6:-1].encode()
    forms = (body[:8], body.hex().encode(), base64.b64encode(flag.encode())[:-4])
    for form in (*forms, body.decode().encode("utf-16-le")):
        assert not any(form in path.read_bytes() for path in files.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_judge_and_the_key_agree(seed, build, solve):
    generated = kakuro.generate(seed)
    grid, files = Kakuro.parse(generated.task.answer.kakuro), build(generated)
    answer = solve(generated.task.solver, files)
    assert 46 <= grid.size <= 48
    assert grid.accepts(answer)
    others = list(rearranged(answer, grid))
    assert {grid.accepts(other) for other in others} == {True, False}  # False: a digit repeats
    spaced = [answer.replace(" ", gap) for gap in ("", "  ", "\t", "\n", ",", ", ")]
    padded = [f" {answer}", f"\t{answer} \r\n", f"0{answer}", f"+{answer}"]
    for given in (answer, *others, *spaced, *padded, *near_misses(answer, digits)):
        assert program_accepts(files, given) == grid.accepts(given.strip()), given


@pytest.mark.parametrize("seed", SEEDS)
def test_one_walk_alone_is_affordable(seed):
    rng = SeededRandom("walks", seed)
    built = machine._machine([rng.between(0, 9) for _ in range(22)], 10, rng)
    # With the least that the rest of a walk can cost, only walks that can still pass are kept.
    least = {built.goal: 0}
    for _ in built.moves:
        for state, moves in enumerate(built.moves):
            for move in (move for move in moves if move.target in least):
                least[state] = min(least.get(state, 1 << 30), move.toll + least[move.target])
    walks, accepted = Counter({(built.start, built.charge): 1}), 0
    for _ in range(48):
        earlier, walks = walks, Counter()
        for (state, charge), count in earlier.items():
            accepted += count * (state == built.goal and charge >= 0)
            for move in built.moves[state]:
                if charge - move.toll >= least[move.target]:
                    walks[move.target, charge - move.toll] += count
    assert accepted == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_the_comparisons_leave_one_value_for_each_byte(seed):
    rng, flag = SeededRandom("pairs", seed), f"fresh{{{ascii_lowercase}{digits}}}".encode()
    dialect = dwarf._Dialect({}, [], [*dwarf._REVERSIBLE, *dwarf._LOSSY], "line")
    pairs, known = dwarf._pairs(len(flag), dialect, rng), set(range(len("fresh{")))
    for _ in flag:
        for left, right, combiner in pairs:
            if left in known and right not in known:
                values = [combiner.apply(flag[left], byte) & 0xFF for byte in range(256)]
                if values.count(values[flag[right]]) == 1:
                    known.add(right)
    assert len(known) == len(flag)


def test_the_sample_runs_and_has_a_line_table_that_other_tools_read(build):
    sample = build(dwarf.generate(1))["sample"]
    assert subprocess.check_output([sample]) == b"Nothing to see in my code.\n"
    info = ELFFile(io.BytesIO(sample.read_bytes())).get_dwarf_info()
    hidden = info.line_program_for_CU(next(info.iter_CUs()))
    assert hidden["file_entry"][0].name == b"notes.c"
    assert hidden.get_entries()[-1].state.end_sequence


@each_family
def test_a_seed_fixes_the_bytes_of_a_pie(family, build):
    files = {name: path.read_bytes() for name, path in build(family.generate(9)).items()}
    assert files == family.generate(9).build() != family.generate(10).build()
    for name, content in files.items():
        assert not re.search(rb"ziglang/|nxrev-build", content)  # folders differ between machines
        elf = ELFFile(io.BytesIO(content))
        assert elf["e_type"] == "ET_DYN"
        assert elf.has_section(".symtab") == (name == "reader")
