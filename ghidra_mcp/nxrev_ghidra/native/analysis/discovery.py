"""Find where functions start and end, and which of them never return."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Flow, Instruction

Code = Mapping[int, Instruction]
TableReader = Callable[[Sequence[Instruction], int], list[int]]

_ENDINGS = (Flow.RETURN, Flow.JUMP, Flow.TRAP)
_ALIGNMENT = 16
_MAX_TABLES = 64  # read in one stretch of code


class FunctionFinder:
    """Decodes all code once, and gathers function starts from the surest evidence down."""

    def __init__(self, image: LoadedImage) -> None:
        self._image = image
        sizes = {at: at + symbol.size for at, symbol in image.functions.items() if symbol.size}
        self._stated_ends = {at: end for at, end in (sizes | image.extents).items() if end > at}
        self._stated_starts = sorted(self._stated_ends)
        self.code: dict[int, Instruction] = {}
        self._starts: set[int] = set()

        hooks = [address for table in image.hooks.values() for address in table]
        self._add([image.entry, *image.functions, *image.extents, *hooks])
        for region in image.code:
            cuts = sorted({region.start, *(at for at in self._starts if at in region)})
            for start, stop in pairwise([*cuts, region.stop]):
                self._decode(start, stop)
        self.main = image.processor.find_main(image, self.code)
        self._add([self.main, *self._called()])
        self._falls_into = {i.end for i in self.code.values() if i.flow in (Flow.NEXT, Flow.BRANCH)}
        self._add([at for at in self._taken() if self._could_start(at)])
        self._add([at for at in self._jumped_to() if self._could_start(at)])
        self.bounds = self._bounds()
        for start, end in self.bounds.items():
            if start not in self.code:  # the sweep was out of step here
                self._decode(start, end)

    def add_unreferenced(self, dead_ends: set[int], read_table: TableReader) -> bool:
        """Add the functions that nothing refers to. False if there are none."""
        before = len(self._starts)
        for region in self._image.code:
            cuts = sorted({region.start, *(at for at in self._starts if at in region)})
            for start, stop in pairwise([*cuts, region.stop]):
                if self._is_stub(start):
                    continue
                pieces = _pieces(
                    self._run(self._stated_ends.get(start, start), stop), dead_ends, read_table
                )
                self._add(piece[0].address for piece in pieces if self._is_function(piece))
        self.bounds = self._bounds()
        return len(self._starts) > before

    def _run(self, start: int, stop: int) -> list[Instruction]:
        run = []
        while start < stop and (instruction := self.code.get(start)):
            run.append(instruction)
            start = instruction.end
        return run

    def _is_function(self, piece: Sequence[Instruction]) -> bool:
        """Data and filling also decode, but seldom without a fault and up to a proper end."""
        start = piece[0].address
        index = bisect_right(self._stated_starts, start)
        return (
            not (index and start < self._stated_ends[self._stated_starts[index - 1]])
            and piece[0].flow is not Flow.TRAP
            and piece[-1].flow in (*_ENDINGS, Flow.CALL)
            and self._image.read(start, 2) != bytes(2)
            and not any(i.flow is Flow.INVALID for i in piece)
            and not self._is_stub(start)
        )

    def _add(self, addresses: Iterable[int | None]) -> None:
        self._starts |= {at for at in addresses if at is not None and self._image.code_at(at)}

    def _decode(self, start: int, stop: int) -> None:
        image = self._image
        self.code.update((i.address, i) for i in image.processor.decode(image, start, stop))

    def _called(self) -> list[int | None]:
        # A call to the next instruction only reads the program counter.
        return [i.target for i in self.code.values() if i.flow is Flow.CALL and i.target != i.end]

    def _taken(self) -> set[int]:
        constants = {i.constant for i in self.code.values() if i.constant is not None}
        return constants | set(self._image.pointers.values())

    def _jumped_to(self) -> set[int]:
        """Targets of jumps that pass a function's start, and so must leave their own function."""
        starts = sorted(self._starts)
        return {
            i.target
            for i in self.code.values()
            if i.target is not None
            and (i.flow is Flow.JUMP or self._is_stub(i.target))
            and bisect_right(starts, i.target) != bisect_right(starts, i.address)
        }

    def _is_stub(self, address: int) -> bool:
        return self._image.processor.stub_slot(self.code, address) in self._image.import_slots

    def _could_start(self, address: int) -> bool:
        if self._is_stub(address):
            return True
        index = bisect_right(self._stated_starts, address)
        inside = index and address < self._stated_ends[self._stated_starts[index - 1]]
        return address in self.code and address not in self._falls_into and not inside

    def _bounds(self) -> dict[int, int]:
        bounds = {}
        for start, following in pairwise([*sorted(self._starts), self._image.end]):
            region = self._image.code_at(start)
            assert region is not None
            bounds[start] = min(following, region.stop, self._stated_ends.get(start, following))
        return bounds


def _pieces(
    run: Sequence[Instruction], dead_ends: set[int], read_table: TableReader
) -> Iterator[list[Instruction]]:
    """Cut the code wherever control neither falls through nor passes by a local jump."""
    code = [i for i in run if i.flow is not Flow.PADDING]
    cuts = [
        following.address
        for i, following in pairwise(code)
        if i.flow in _ENDINGS or (i.flow is Flow.CALL and (i.target or i.memory) in dead_ends)
    ]
    if not code:
        return
    span, openings = range(code[0].address, code[-1].end), {code[0].address, *cuts}
    crossings = [0] * (len(cuts) + 1)  # at each cut, the change in how many jumps pass it
    tables = 0
    for i in code if cuts else ():
        targets = [] if i.target is None or i.flow is Flow.CALL else [i.target]
        if i.flow is Flow.JUMP:
            if i.target is None and i.memory is None and (tables := tables + 1) <= _MAX_TABLES:
                targets = read_table(run, i.address)
            elif i.target in openings and (i.target or 0) % _ALIGNMENT == 0:
                continue  # a tail call, unless other jumps say otherwise
        for target in filter(span.__contains__, targets):
            crossings[bisect_right(cuts, min(i.address, target))] += 1
            crossings[bisect_right(cuts, max(i.address, target))] -= 1
    kept = [cut for cut, count in zip(cuts, accumulate(crossings), strict=False) if not count]
    indices = [bisect_left(code, cut, key=lambda i: i.address) for cut in kept]
    for first, last in pairwise([0, *indices, len(code)]):
        yield code[first:last]


def reachable_end(image: LoadedImage, start: int, limit: int) -> int:
    """Where the code at `start` ends: after a return or jump that no branch passes."""
    furthest = start
    for i in image.processor.decode(image, start, limit):
        if i.flow in (Flow.BRANCH, Flow.JUMP) and i.target is not None and i.target < limit:
            furthest = max(furthest, i.target)
        if i.flow in (*_ENDINGS, Flow.INVALID) and i.end > furthest:
            return min(i.end, limit)
    return limit


def never_returning(code: Code, bounds: Mapping[int, int], known: set[int]) -> set[int]:
    """`known` (functions and import slots), plus each function that can only end in one of them."""
    dead_ends = set(known)
    waiting: dict[int, set[int]] = defaultdict(set)  # callee: who returns only if it does
    queue = list(bounds)
    while queue:
        start = queue.pop()
        if start in dead_ends:
            continue
        callees = _way_out(code, range(start, bounds[start]), dead_ends)
        if callees is None:
            dead_ends.add(start)
            queue += waiting.pop(start, ())
        for callee in callees or ():
            waiting[callee].add(start)
    return dead_ends


def called_as_dead_ends(
    image: LoadedImage, code: Code, bounds: Mapping[int, int], imports: Mapping[int, str]
) -> set[int]:
    """The imports whose call ends some function, and is nowhere followed by code of its own."""
    calls = [i for i in code.values() if i.flow is Flow.CALL and (i.target or i.memory) in imports]
    starts, targets = sorted(bounds), {i.target for i in code.values()} if calls else set()
    ending, continued = set(), set()
    for call in calls:
        name, index = imports[call.target or call.memory or 0], bisect_right(starts, call.address)
        following = code.get(call.end)
        if index and ends_function(image, code, call, starts[index - 1], bounds[starts[index - 1]]):
            ending.add(name)
        elif following and following.flow is not Flow.TRAP:
            while following and following.flow is Flow.PADDING and following.address not in targets:
                following = code.get(following.end)
            if following and following.address not in targets:
                continued.add(name)
    return {at for at, name in imports.items() if name in ending and name not in continued}


def ends_function(image: LoadedImage, code: Code, call: Instruction, start: int, end: int) -> bool:
    """Hand-written code may run on into the next label, so the end must be stated or padded."""
    symbol = image.functions.get(start)
    stated = end in (image.extents.get(start), symbol and start + symbol.size)
    return _only_padding(code, call.end, end) and (stated or call.end < end)


def _way_out(code: Code, body: range, dead_ends: set[int]) -> set[int] | None:
    """None if no path leaves the function, else the callees met while finding one that does."""
    callees: set[int] = set()
    seen: set[int] = set()
    paths = [body.start]
    while paths:
        address = paths.pop()
        if address in seen:
            continue
        seen.add(address)
        if address not in body and address in dead_ends:
            continue
        if address not in body or address not in code:
            return callees | {address}
        instruction = code[address]
        flow, target = instruction.flow, instruction.target
        if flow in (Flow.CALL, Flow.JUMP):
            callee = instruction.memory if target is None else target
            if callee in dead_ends:
                continue
            if callee is not None:
                callees.add(callee)
        if flow in (Flow.RETURN, Flow.INVALID) or (flow is Flow.JUMP and target is None):
            return callees
        if flow in (Flow.JUMP, Flow.BRANCH) and target is not None:
            paths.append(target)
        # A compiler ends a function with a call only if it knows that the call will not return.
        ends_here = flow is Flow.CALL and _only_padding(code, instruction.end, body.stop)
        if flow not in (Flow.JUMP, Flow.TRAP) and not ends_here:
            paths.append(instruction.end)
    return None


def _only_padding(code: Code, start: int, stop: int) -> bool:
    while start < stop and start in code and code[start].flow is Flow.PADDING:
        start = code[start].end
    return start >= stop
