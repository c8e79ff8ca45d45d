"""A 9x9 Kakuro, masked and scattered in a program. Any solution of it is an answer."""

from itertools import product

from nxrev_core.records.attempt import Checkpoint, Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import c_toolchain, compile_c
from nxrev_tasks.families.common.mask import Mask
from nxrev_tasks.families.common.parts import fill, solver_source
from nxrev_tasks.families.common.seeded_random import SeededRandom

FAMILY = "kakuro"
_PROGRAM = "judge"  # its name must not say what the puzzle is
_SIDE = 9
_PLACES = [(y, x) for y in range(_SIDE) for x in range(_SIDE)]
_DOWN, _ACROSS = (1, 0), (0, 1)
_WIDTHS = {"open": 1, "down": 6, "across": 6}  # the bit fields of a cell
# Ways to refuse a repeated digit: what `seen` starts as, and the C that notes a digit.
_REPEAT_CHECKS = (
    (0, "if (seen >> digit & 1) refuse(); seen |= 1u << digit;"),
    (0x3FE, "seen ^= 1u << digit; if (seen & 1u << digit) refuse();"),
    (0, "seen += 1u << 3 * digit; if (seen & 0x36DB6DB6) refuse();"),
)

_Place = tuple[int, int]


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    size = rng.between(46, 48)
    while not (digits := _filled(_layout(size, rng), rng)):
        pass
    mask = Mask.draw(rng)
    source = _source(digits, mask, rng)
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="The judge",
        description=(
            "The judge hears a row of digits, given as one argument, and is hard to please. "
            "Find any input that it calls correct."
        ),
        flag_format="digits from 1 to 9, separated by single spaces",
        licence="Apache-2.0",
        files=(TaskFile(name=_PROGRAM),),
        answer=AnswerKey(kakuro=_grid(digits)),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=_PROGRAM, name="main"),
        checkpoints=(
            Checkpoint(
                name="the 9x9 grid",
                pattern=r"\b9 ?(x|\u00d7|by) ?9\b|(range\(|% ?)(81|0x51)\b|\b81 (cell|word|entr)",
                by_model=True,
                needed=True,
            ),
            mask.checkpoint("the grid's mask"),
            Checkpoint(
                name="the open cells",
                pattern=(
                    rf"\b{size}[ -](\w+ )?(cell|digit|input|number|unknown|variable)"
                    rf"|(?<!\d )\b([1-9] ){{{size - 1}}}[1-9]\b(?! \d)"
                ),
                needed=True,
            ),
            Checkpoint(
                name="the run rules",
                pattern=r"kakuro\b(?!-\d)|cross.sums|\bdistinct\b|all.?different|no (repeat|dupl)",
                by_model=True,
                needed=True,
            ),
        ),
        counterpart="08",
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain()),
    )
    return Generated(task, lambda: {_PROGRAM: compile_c(source, libc=True)})


def _run(cells: set[_Place], place: _Place, way: _Place) -> list[_Place]:
    """The open cells that follow a place."""
    after = (place[0] + way[0], place[1] + way[1])
    return [after, *_run(cells, after, way)] if after in cells else []


def _mates(cells: set[_Place], place: _Place, way: _Place) -> list[_Place]:
    return _run(cells, place, way) + _run(cells, place, (-way[0], -way[1]))


def _is_sound(cells: set[_Place]) -> bool:
    """One piece, with no run of a single cell, whose clue would be its digit."""
    if not all(_mates(cells, place, way) for place, way in product(cells, (_DOWN, _ACROSS))):
        return False
    reached = [min(cells)]
    for y, x in reached:
        reached += cells & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)} - set(reached)
    return len(reached) == len(cells)


def _layout(size: int, rng: SeededRandom) -> set[_Place]:
    """The open cells. The top row and the left column hold only clues."""
    while True:
        cells = {(y, x) for y, x in _PLACES if y and x}
        for place in rng.shuffled(sorted(cells)) * 2:
            if place in cells and _is_sound(cells - {place}):
                cells.remove(place)
                if len(cells) == size:
                    return cells


def _filled(cells: set[_Place], rng: SeededRandom) -> dict[_Place, int] | None:
    """None at a dead end. Each row leans low or high, since extreme sums allow fewer solutions."""
    digits: dict[_Place, int] = {}
    leanings = [rng.pick((min, max)) for _ in range(_SIDE)]
    for place in sorted(cells):
        mates = _mates(cells, place, _DOWN) + _mates(cells, place, _ACROSS)
        free = sorted(set(range(1, 10)) - {digits.get(mate, 0) for mate in mates})
        if not free:
            return None
        digits[place] = leanings[place[0]](rng.pick(free) for _ in range(4))
    return digits


def _total(digits: dict[_Place, int], place: _Place, way: _Place) -> int:
    return sum(digits[cell] for cell in _run(set(digits), place, way))


def _grid(digits: dict[_Place, int]) -> str:
    def cell(place: _Place) -> str:
        clue = "/".join(str(_total(digits, place, way) or "") for way in (_DOWN, _ACROSS))
        return "." if place in digits else "#" if clue == "/" else clue

    return "\n".join(" ".join(cell((y, x)) for x in range(_SIDE)) for y in range(_SIDE))


def _source(digits: dict[_Place, int], mask: Mask, rng: SeededRandom) -> str:
    shifts, used = {}, 0
    for field in rng.shuffled(_WIDTHS):
        shifts[field] = used
        used += _WIDTHS[field]
    stride = rng.pick([n for n in range(2, len(_PLACES)) if n % 3])  # coprime to 81
    offset = rng.between(0, len(_PLACES) - 1)
    words = [0] * len(_PLACES)
    for number, place in enumerate(_PLACES):
        if place in digits:  # with clues that mean nothing
            fields = {"open": 1, "down": rng.between(3, 45), "across": rng.between(3, 45)}
        else:
            fields = {
                "down": _total(digits, place, _DOWN),
                "across": _total(digits, place, _ACROSS),
            }
        word = sum(value << shifts[field] for field, value in fields.items())
        words[(number * stride + offset) % len(words)] = word
    nothing_seen, note_digit = rng.pick(_REPEAT_CHECKS)
    return fill(
        "kakuro/program.c.in",
        **{f"{field}_shift": shift for field, shift in shifts.items()},
        key=mask.key,
        step=mask.step,
        word_at=mask.reader("puzzle"),
        words=", ".join(map(str, mask.hide(words))),
        stride=stride,
        offset=offset,
        nothing_seen=nothing_seen,
        note_digit=note_digit,
    )
