"""Properties of towers over seeds. Whole towers are built for few seeds, and shared."""

import subprocess
from functools import cache
from pathlib import Path

import pytest

from nxrev_core.errors import UsageError
from nxrev_tasks import suites
from nxrev_tasks.checks.tower import emulate, faults
from nxrev_tasks.families.common.seeded_random import SeededRandom
from nxrev_tasks.families.tower import curve, generator, tower_file
from nxrev_tasks.families.tower.holdings import Holding
from nxrev_tasks.families.tower.operations import MASK
from nxrev_tasks.families.tower.presentations.machine_code import PatchedCode
from nxrev_tasks.library import find_task


@cache
def built(seed, floors=curve.HEIGHT):
    generated = generator.generate(seed, floors)
    return generated.build()["tower"], generated.task.answer.parts


def runs_towers():
    processor = Path("/proc/cpuinfo")
    needed = {"aes", "bmi1", "bmi2", "pclmulqdq", "popcnt", "sse4_2"}
    return processor.exists() and needed <= set(processor.read_text().split())


def features(stage):
    return {*stage.steps, stage.holding, stage.layout, stage.presentation}


@pytest.mark.parametrize("seed", range(12))
def test_every_floor_brings_something_new_and_nothing_early(seed):
    seen, left_over = set(), set()
    for plan in generator.plans(seed):
        stages = curve.plan_stages(SeededRandom("test", seed), plan)
        used = set().union(*map(features, stages))
        # A stage has one holding, so a floor that is dealt more leaves the rest to later floors.
        dealt = {each for each in plan.new if issubclass(each, Holding)}
        assert len(dealt & used) == min(len(dealt), len(stages))
        assert used - seen - left_over == {*plan.new, *plan.leads[-1:]} - (dealt - used) != set()
        left_over |= dealt - used
        seen |= used
        for stage in stages:
            assert len(stage.steps) == plan.band.steps
            assert stage.presentation.interprets or not any(step.needs for step in stage.steps)
            leads = sum(step in curve.LEAD_STEPS for step in stage.steps)
            assert leads == (plan.number >= curve.FIRST_HARD_FLOOR)
    assert len(left_over) == 1
    assert (plan.number, len(plan.leads)) == (32, 32 + 1 - curve.FIRST_HARD_FLOOR)


def test_the_seed_draws_the_structure():
    assert len({tuple(plan.new for plan in generator.plans(seed)) for seed in range(20)}) == 20


@pytest.mark.slow
def test_undoing_a_floor_gives_the_one_part_for_any_constant():
    """So the floor is a permutation: were two parts mapped to one value, another had none."""
    rng = SeededRandom("test", 0)
    for plan in generator.plans(3):
        floor = generator.draw_floor(3, plan)
        if any(stage.plan.presentation is PatchedCode for stage in floor.stages):
            continue  # slow to emulate, and its steps recur on other floors
        stored = tower_file.packed_words(floor.wanted)
        assert floor.file.count(stored) == 1
        for wanted in ([0] * plan.band.words, [rng.between(0, MASK) for _ in floor.wanted]):
            changed = floor.file.replace(stored, tower_file.packed_words(wanted))
            assert emulate(changed, floor.undo(wanted)) == 1, plan.number


@pytest.mark.slow
@pytest.mark.skipif(not runs_towers(), reason="needs x86-64 Linux, with AES and BMI2 instructions")
@pytest.mark.parametrize("seed", [1, 42])
def test_a_tower_runs_natively_as_its_key_says(seed, tmp_path):
    tower, parts = built(seed)
    program = tmp_path / "tower"
    program.write_bytes(tower)
    program.chmod(0o700)

    def run(lines):
        text = "".join(f"{line}\n" for line in lines)
        return subprocess.run([program], input=text, capture_output=True, text=True).stdout.split()

    assert run(parts) == ["open"] * 32
    for below, part in enumerate(parts):
        at = below * 7 % len(part)
        wrong = f"{part[:at]}{int(part[at], 16) ^ 1:x}{part[at + 1 :]}"
        assert run([*parts[:below], wrong]) == ["open"] * below + ["shut"]


@pytest.mark.slow
def test_the_description_s_own_code_reads_the_floors(tmp_path, monkeypatch):
    tower, parts = built(42, 5)
    (tmp_path / "task").mkdir()
    (tmp_path / "task/tower").write_bytes(tower)
    monkeypatch.chdir(tmp_path)
    lines = find_task("tower-42x5").description.splitlines()
    exec("\n".join(line[4:] for line in lines if line.startswith("    ")), names := {})
    floor, digits = names["floor"](parts[:4])
    assert (emulate(floor, tower_file.words_of(parts[4])), digits) == (1, len(parts[4]))


@pytest.mark.slow
def test_the_check_proves_a_key_and_finds_a_wrong_one():
    tower, parts = built(42, 5)
    assert list(faults(tower, parts)) == []
    [fault] = faults(tower, (*parts[:2], parts[2][::-1], *parts[3:]))
    assert fault.startswith("floor 3 does not open")
    [fault] = faults(tower, parts[:4])
    assert fault.startswith("the file has 5 floors and the key 4")
    [(first, _)] = tower_file.unpack(built(42, 1)[0], parts)
    lax = first.replace(bytes.fromhex("0f94c0c3"), bytes.fromhex("b00190c3"))  # returns 1
    [fault] = faults(tower_file.pack([lax], parts), parts[:1])
    assert fault.startswith("floor 1 does not refuse")


def test_names_of_towers():
    whole, low = find_task("Tower-42"), find_task("tower-42x8")
    assert (whole.id, whole.floors, low.id, low.floors) == ("tower-42", 32, "tower-42x8", 8)
    assert low.answer.parts == whole.answer.parts[:8]
    assert whole.origin.version == generator.VERSION
    assert find_task("tower").id != find_task("tower").id
    for name, problem in {
        "tower-1x0": "1 to 32",
        "tower-1x33": "1 to 32",
        "dwarf-1x2": "no fl",
    }.items():
        with pytest.raises(UsageError, match=problem):
            find_task(name)


def test_suites_of_towers():
    def ids(suite, seed):
        return {task.id for task in suites.select([suite], seed).tasks}

    assert ids("towers", 5) == {f"tower-{seed}" for seed in range(1, 9)}
    assert len(ids("new-towers", 5) | ids("new-towers", 5) | ids("new-towers", 6)) == 16
