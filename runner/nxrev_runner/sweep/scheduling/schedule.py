"""What to start next. No I/O and no clock: the caller says what happened, and when."""

import math
from collections import Counter
from collections.abc import Iterable

from nxrev_core.storage.sweeps import Cell, CellGroup

# The wait before each further try of a cell. Every invocation counts afresh.
BACK_OFF_SECONDS = (1, 10)
# Starting a box is the heaviest part of an attempt.
STAGGER_SECONDS = 0.5
# Attempts that run side by side meet the same burst of 429s, which should count once.
THROTTLE_SECONDS = 10
# After this many of its provider's faults in a row, a model gets only the slots that are left over.
AILING_AFTER = 2


class Schedule:
    def __init__(self, unscored: Iterable[Cell], jobs: int) -> None:
        self.jobs = jobs
        self.running: set[Cell] = set()
        self._given_up: set[CellGroup] = set()
        self._waiting = dict.fromkeys(unscored, -math.inf)  # -> not before
        self._faults: Counter[Cell] = Counter()
        self._outages: Counter[str] = Counter()  # for each model, since its last score
        self._parallelism: dict[str, int] = {}
        self._throttled_at: dict[str, float] = {}
        self._started_at = -math.inf

    @property
    def done(self) -> bool:
        return not self._waiting and not self.running

    def start_next(self, now: float) -> Cell | None:
        """Failing models go last, then busy ones, and a first try comes before a second."""
        if len(self.running) >= self.jobs or now < self._started_at + STAGGER_SECONDS:
            return None
        busy = Counter(cell.model for cell in self.running)
        ready = (
            cell
            for cell, not_before in self._waiting.items()
            if not_before <= now and busy[cell.model] < self.parallelism(cell.model)
        )

        def rank(cell: Cell) -> tuple[bool, int, int]:
            return self._outages[cell.model] >= AILING_AFTER, busy[cell.model], self._faults[cell]

        cell = min(ready, key=rank, default=None)
        if cell:
            del self._waiting[cell]
            self.running.add(cell)
            self._started_at = now
        return cell

    def free_slots(self) -> int:
        """How many more could be running."""
        return min(self.jobs - len(self.running), len(self._waiting))

    def parallelism(self, model: str) -> int:
        return self._parallelism.get(model, self.jobs)

    def rate_limited(self, model: str, now: float) -> bool:
        """Halve the model's parallelism, and say whether that lowered it."""
        if now < self._throttled_at.get(model, -math.inf) + THROTTLE_SECONDS:
            return False
        self._throttled_at[model] = now
        before, busy = self.parallelism(model), sum(cell.model == model for cell in self.running)
        self._parallelism[model] = max(1, min(before, busy) // 2)
        return self._parallelism[model] < before

    def give_up(self, group: CellGroup) -> bool:
        """Start no more of these cells. False if that was known."""
        is_news = group not in self._given_up
        self._given_up.add(group)
        self._waiting = {cell: at for cell, at in self._waiting.items() if group not in cell.groups}
        return is_news

    def is_given_up(self, cell: Cell) -> bool:
        return not self._given_up.isdisjoint(cell.groups)

    def scored(self, cell: Cell, *, rate_limited: bool) -> None:
        self.running.remove(cell)
        self._outages[cell.model] = 0
        if not rate_limited:
            self._parallelism[cell.model] = min(self.jobs, self.parallelism(cell.model) + 1)

    def faulted(self, cell: Cell, now: float, *, outage: bool = False) -> float | None:
        """The seconds until its next try, or None if it has had its last."""
        self.running.remove(cell)
        self._faults[cell] += 1
        self._outages[cell.model] += outage
        if self._faults[cell] > len(BACK_OFF_SECONDS) or self.is_given_up(cell):
            return None
        wait = BACK_OFF_SECONDS[self._faults[cell] - 1]
        self._waiting[cell] = now + wait
        return wait
