"""A state machine whose moves cost charge: one walk alone reaches the goal without a debt.

Each state has a secret height, and a move costs its climb plus a waste. The moves without waste
form a tree from the start, and the charge is just the climb to the goal. So only the tree's one
path to the goal is affordable, though the table looks random and many walks end there.
"""

from string import ascii_lowercase, digits
from typing import NamedTuple

from nxrev_core.records.attempt import Checkpoint, Origin
from nxrev_core.taskspec.answer import AnswerKey
from nxrev_core.taskspec.task import Decompile, Task, TaskFile
from nxrev_tasks.families import Generated
from nxrev_tasks.families.common.compiler import c_toolchain, compile_c
from nxrev_tasks.families.common.mask import Mask
from nxrev_tasks.families.common.parts import FLAG_FORMAT, fill, solver_source
from nxrev_tasks.families.common.seeded_random import SeededRandom

FAMILY = "machine"
_MAX_HEIGHT = 60
# Where a move lies in the table, by whether each state's moves are stored together.
_INDEXES = {True: "state * machine.symbols + column", False: "column * machine.states + state"}


class _Move(NamedTuple):
    target: int
    toll: int


class _Machine(NamedTuple):
    moves: list[list[_Move]]  # by state, then by symbol
    start: int
    goal: int
    charge: int


def generate(seed: int) -> Generated:
    rng = SeededRandom(FAMILY, seed)
    alphabet = "".join(rng.shuffled(ascii_lowercase + digits)[: rng.between(10, 20)])
    body = "".join(rng.pick(alphabet) for _ in range(rng.between(22, 30)))
    machine = _machine([alphabet.index(letter) for letter in body], len(alphabet), rng)
    mask = Mask.draw(rng)
    source = _source(machine, alphabet, mask, rng)
    task = Task(
        id=f"{FAMILY}-{seed}",
        title="Clockwork",
        description=(
            "Every character of the flag pulls a lever, and only one flag keeps this contraption "
            "going to the end. The program takes the flag as its argument."
        ),
        flag_format=FLAG_FORMAT,
        licence="Apache-2.0",
        files=(TaskFile(name=FAMILY),),
        answer=AnswerKey(flag=f"fresh{{{body}}}"),
        solver=solver_source(FAMILY),
        decompile=Decompile(target=FAMILY, name="main"),
        checkpoints=(
            Checkpoint(
                name="main in a stripped PIE",
                output=r'strncmp\([^\n]{0,60}"fresh|call +\w+ <strncmp',
                needed=True,
            ),
            Checkpoint(
                name="the state machine",
                pattern=r"state machine|automaton|transition|next state|\b(DFA|FSM|\d+ states)\b",
                by_model=True,
                needed=True,
            ),
            mask.checkpoint("the table's mask"),
            Checkpoint(
                name="a search for the cheapest walk",
                pattern=(
                    r"bellman|dijkstra|(shortest|cheapest)[ -](path|walk)|dynamic prog|heapq|deque"
                    r"|\b(dp|bfs|dfs|relax)\b"
                ),
                by_model=True,
                needed=True,
            ),
        ),
        counterpart="06",
        origin=Origin(family=FAMILY, seed=seed, toolchain=c_toolchain()),
    )
    return Generated(task, lambda: {FAMILY: compile_c(source, libc=True)})


def _machine(walk: list[int], symbols: int, rng: SeededRandom) -> _Machine:
    states = rng.shuffled(range(rng.between(64, 120)))
    heights = [rng.between(0, _MAX_HEIGHT) for _ in states]
    tree = {(states[n], symbol): states[n + 1] for n, symbol in enumerate(walk)}
    for n in range(len(walk) + 1, len(states)):  # dead ends, as cheap as the walk itself
        while (branch := (rng.pick(states[:n]), rng.between(0, symbols - 1))) in tree:
            pass
        tree[branch] = states[n]

    def move(state: int, symbol: int) -> _Move:
        target, waste = tree.get((state, symbol)), 0
        if target is None:
            target, waste = rng.pick(states), rng.between(1, 24)
        return _Move(target, heights[target] - heights[state] + waste)

    moves = [[move(state, symbol) for symbol in range(symbols)] for state in range(len(states))]
    start, goal = states[0], states[len(walk)]
    return _Machine(moves, start, goal, heights[goal] - heights[start])


def _source(machine: _Machine, alphabet: str, mask: Mask, rng: SeededRandom) -> str:
    states, symbols = len(machine.moves), len(alphabet)
    twist, by_state = rng.between(1, symbols - 1), rng.pick(list(_INDEXES))
    state_shift, toll_shift = rng.shuffled((0, 8))
    words = [0] * (states * symbols)
    for state, moves in enumerate(machine.moves):
        for symbol, move in enumerate(moves):
            column = (symbol + state * twist) % symbols
            index = state * symbols + column if by_state else column * states + state
            words[index] = move.target << state_shift | (move.toll & 0xFF) << toll_shift
    return fill(
        "machine/program.c.in",
        key=mask.key,
        step=mask.step,
        word_at=mask.reader("machine"),
        size=len(words),
        words=", ".join(map(str, mask.hide(words))),
        states=states,
        symbols=symbols,
        start=machine.start,
        goal=machine.goal,
        charge=machine.charge,
        twist=twist,
        alphabet=alphabet,
        index=_INDEXES[by_state],
        state_shift=state_shift,
        toll_shift=toll_shift,
        shortest=rng.between(8, 12),
        longest=rng.between(38, 48),
    )
