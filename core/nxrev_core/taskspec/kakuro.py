"""A Kakuro grid as an answer key: any solution of it is accepted."""

import re
from itertools import groupby
from typing import NamedTuple

MAX_GRID_SIDE = 32

_OPEN_CELL = "."
_CLOSED_CELL = re.compile(r"#|(?P<down>[0-9]{1,2})?[/\\](?P<across>[0-9]{1,2})?")


class KakuroRun(NamedTuple):
    total: int
    cells: tuple[int, ...]  # positions in the answer


class Kakuro(NamedTuple):
    size: int  # open cells
    runs: tuple[KakuroRun, ...]

    @classmethod
    def parse(cls, grid: str) -> "Kakuro":
        """Rows of cells: `.` is open, `#` is a block, and `16/7` holds the sums down/across."""
        rows = _rows(grid)
        _check_cells(rows)
        cells = {(y, x): cell for y, row in enumerate(rows) for x, cell in enumerate(row)}
        places = [place for place, cell in cells.items() if cell == _OPEN_CELL]
        position = {place: index for index, place in enumerate(places)}
        lines = [
            *(("across", [(y, x) for x in range(len(rows[0]))]) for y in range(len(rows))),
            *(("down", [(y, x) for y in range(len(rows))]) for x in range(len(rows[0]))),
        ]
        runs = [run for way, line in lines for run in _runs(way, line, cells, position)]
        if not runs or len({cell for run in runs for cell in run.cells}) < len(places):
            raise ValueError("needs open cells, each with a sum above it or to its left")
        return cls(len(places), tuple(runs))

    def accepts(self, answer: str) -> bool:
        if not re.fullmatch(rf"[1-9]( [1-9]){{{self.size - 1}}}", answer):
            return False
        digits = [int(digit) for digit in answer[::2]]
        filled = ((run.total, [digits[cell] for cell in run.cells]) for run in self.runs)
        return all(sum(run) == total and len(set(run)) == len(run) for total, run in filled)


_Place = tuple[int, int]


def tidy_grid(grid: str) -> str:
    return "\n".join(" ".join(row) for row in _rows(grid))


def _rows(grid: str) -> list[list[str]]:
    return [line.split() for line in grid.splitlines() if line.strip()]


def _where(place: _Place) -> str:
    return f"row {place[0] + 1}, column {place[1] + 1}"


def _check_cells(rows: list[list[str]]) -> None:
    if max(len(rows), len(rows[0])) > MAX_GRID_SIDE:
        raise ValueError(f"is too large; the limit is {MAX_GRID_SIDE} rows and columns")
    for y, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"has {len(row)} cells in row {y + 1}; give each row {len(rows[0])}")
        for x, cell in enumerate(row):
            if cell != _OPEN_CELL and not _CLOSED_CELL.fullmatch(cell):
                raise ValueError(
                    f"has an unknown cell at {_where((y, x))}; use ., # or down/across"
                )


def _runs(
    way: str, line: list[_Place], cells: dict[_Place, str], position: dict[_Place, int]
) -> list[KakuroRun]:
    """The runs of one row or column: each closed cell, with the open ones that follow it."""
    groups: list[tuple[_Place, list[int]]] = [(line[0], [])]
    for is_open, places in groupby(line, position.__contains__):
        if is_open:
            groups[-1][1].extend(position[place] for place in places)
        else:
            groups.extend((place, []) for place in places)
    runs = []
    for number, (place, run) in enumerate(groups):
        clue = _CLOSED_CELL.fullmatch(cells[place]) if number else None  # 0 is the grid's edge
        if clue and clue[way]:
            total, length = int(clue[way]), len(run)
            least, most = sum(range(1, length + 1)), sum(range(10 - length, 10))
            if not (1 <= length <= 9 and least <= total <= most):
                raise ValueError(f"has an impossible sum {way} at {_where(place)}; correct it")
            runs.append(KakuroRun(total, tuple(run)))
        elif len(run) > 1:
            raise ValueError(f"has no sum {way} at {_where(place)}; add it")
    return runs
