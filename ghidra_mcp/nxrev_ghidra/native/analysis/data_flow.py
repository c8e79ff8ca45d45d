"""What a function takes and gives, from the registers and the stack that the code reads.

The decompiler sees one function at a time. Alone, it misses an argument that is only passed on or
has another use, and a result that only the callers show.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from itertools import count, pairwise, takewhile

from nxrev_ghidra.native.analysis import formats, libc
from nxrev_ghidra.native.analysis.demangle import parameter_types
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.conventions import Effects, KernelEntry
from nxrev_ghidra.records import Flow, Function, Instruction

_MAX_DEPTH = 8  # of calls that are followed
_MAX_CALLERS = 24
_LOOK_BACK = 16  # instructions
_VECTOR = 16
_ENDS = (Flow.RETURN, Flow.JUMP, Flow.TRAP, Flow.INVALID)


@dataclass
class StackUse:
    """Offsets count from the stack pointer at the function's entry."""

    depth: dict[int, int] = field(default_factory=dict)  # instruction: the pointer, where known
    read: dict[int, int] = field(default_factory=dict)  # offset: width, if not written before
    written: dict[int, int] = field(default_factory=dict)
    taken: set[int] = field(default_factory=set)  # offsets whose address is taken
    saved: dict[str, int] = field(default_factory=dict)  # register: where it is first stored


class DataFlow:
    """Remembers what it works out, so each decompilation has its own and depends on no other."""

    def __init__(self, program: Analysis) -> None:
        self._program, self._platform = program, program.image.platform
        self.convention = convention = program.image.processor.convention(self._platform)
        self._arguments = frozenset((*convention.integers, *convention.floats))
        self.scratch = self._arguments | {*convention.results}
        self._inputs: dict[int, dict[str, int]] = {}
        self._changed: dict[int, frozenset[str]] = {}
        self._results: dict[int, dict[str, int]] = {}
        self._stacks: dict[int, StackUse] = {}
        self._body = cache(program.body)

    def effects(self, instruction: Instruction) -> Effects:
        return self._program.image.processor.effects(instruction.text, self._platform.pointer_size)

    def inputs(self, function: Function, depth: int = 0) -> dict[str, int]:
        """The width of each argument register that it, or a callee, reads before writing it."""
        function = self._program.behind_stub(function)
        if function.prototype:
            return self.registers_for(parameters_of(function.prototype))
        if function.imported:
            return self.registers_for(parameter_types(function.spellings))
        if function.address not in self._inputs and depth < _MAX_DEPTH:
            self._inputs[function.address] = {}  # for a call of itself
            found, _ = self._first_reads(function, function.address, self._arguments, depth)
            if self.is_variadic(function, found):
                found = self.registers_for(["void *"])
            self._inputs[function.address] = found
        return self._inputs.get(function.address, {})

    def is_variadic(self, function: Function, read: dict[str, int] | None = None) -> bool:
        """Such a function saves its last registers as an array. Arguments go the other way."""
        convention = self.convention
        *_, before, last = convention.integers
        if function.imported or convention.optional or (read is not None and last not in read):
            return False
        use = self.stack_use(function)
        at = use.saved.get(last)
        if at is None or use.saved.get(before) != at - self._platform.pointer_size:
            return False
        array = range(at - (len(convention.integers) - 1) * self._platform.pointer_size, at + 1)
        # AArch64 counts from the array's end.
        return any(offset in array or offset == at + 8 for offset in use.taken)

    def results(self, function: Function, depth: int = 0) -> dict[str, int]:
        """The width of each result register that a caller reads."""
        if function.prototype:
            kind = function.prototype[0]
            register = self.convention.results[_is_float(kind)]
            return {} if kind == "void " else {register: self.size_of(kind)}
        if function.address in self._results or depth >= _MAX_DEPTH:
            return self._results.get(function.address, {})
        found = self._results[function.address] = {}
        watched = self.changed_by(function) & {*self.convention.results}
        for call in self._program.calls_of(function)[:_MAX_CALLERS] if watched else ():
            if (caller := self._program.function_at(call.address)) is None:
                continue
            read, returned = dict[str, int](), watched
            if call.flow is Flow.CALL:
                read, returned = self._first_reads(caller, call.end, watched, 0, pushes=True)
            if returned and not read:
                passed = self.results(caller, depth + 1)
                read = {register: passed[register] for register in returned & passed.keys()}
            found.update({r: max(width, found.get(r, 0)) for r, width in read.items()})
        return found

    def registers_for(self, types: Sequence[str]) -> dict[str, int]:
        convention, found = self.convention, {}
        counts = {True: 0, False: 0}
        for position, kind in enumerate(() if convention.optional else types):
            if re.match(r"(float10|c_longdouble|c_complex)\w* ?\w*$", kind):
                continue  # in memory, or in several registers
            is_float = _is_float(kind)
            index = position if convention.by_position else counts[is_float]
            counts[is_float] += 1
            for register in (convention.floats if is_float else convention.integers)[index:][:1]:
                found[register] = self.size_of(kind)
        return found

    def size_of(self, kind: str) -> int:
        sized = re.match(r"(?:u?int|float|xunknown|wchar)([1248])\b|(char|bool)\b", kind)
        if "*" in kind or not sized:
            is_long = "*" not in kind and kind.startswith(("c_long", "c_ulong"))
            return self._platform.long_size if is_long else self._platform.pointer_size
        return int(sized[1] or 1)

    def system_call_number(self, call: Instruction, entry: KernelEntry) -> int | None:
        """What the code just before sets it to. Only the decompiler sees whether that holds."""
        register = next(iter(self.effects(call).writes & {"RAX"}), entry.number)
        before = self._before(call)
        for index, instruction in enumerate(before):
            effects = self.effects(instruction)
            if register not in effects.writes:
                continue
            if instruction.text.startswith("pop ") and index + 1 < len(before):
                pushed = re.fullmatch(r"push (\d\w*)", before[index + 1].text)
                return int(pushed[1], 0) if pushed else None
            if not effects.sets or effects.sets[0] != register:
                return None
            _, register, number = effects.sets
            if not register or number:
                return None if register else number
        return None

    def read_after(self, instruction: Instruction, watched: frozenset[str]) -> Set[str]:
        function = self._program.function_at(instruction.address)
        if function is None or self._program.go:  # whose calls take and give other registers
            return watched
        return self._first_reads(function, instruction.end, watched, 0, pushes=True)[0].keys()

    def stored_for(self, call: Instruction) -> int:
        """How many words the code just before a call puts at the top of the stack."""
        stack, word = self.convention.stack_pointer, self._platform.pointer_size
        moved, is_sure = 0, dict[int, bool]()  # by offset; a pushed register may only be padding
        for i in self._before(call):
            effects = self.effects(i)
            if i.text.startswith("push "):
                is_sure.setdefault(moved, not effects.pushed)
            elif effects.stores and (operand := effects.operand) and operand.base == stack:
                start = moved + operand.offset
                is_sure |= dict.fromkeys(range(start, start + operand.width, word), True)
            if effects.sets and effects.sets[:2] == (stack, stack):
                moved -= effects.sets[2]
        filled = takewhile(is_sure.__contains__, count(0, word))
        return max((at // word + 1 for at in filled if is_sure[at]), default=0)

    def is_overwritten(self, function: Function, store: Instruction) -> bool:
        """Whether no call or return can follow a store to a variable before the next store does."""
        seen, paths = set(), [store.end]
        while paths:
            address = paths.pop()
            if address in seen or (i := self._program.code.get(address)) is None:
                continue
            seen.add(address)
            if i.flow in (Flow.CALL, Flow.RETURN) or self._program.callee(i):
                return False
            if i.memory != store.memory:
                paths += self._successors(function, i)
            elif self.effects(i).loads:
                return False
        return True

    def stack_use(self, function: Function) -> StackUse:
        if function.address in self._stacks:
            return self._stacks[function.address]
        use = self._stacks[function.address] = StackUse()
        stack, frame = self.convention.stack_pointer, self.convention.frame_pointer
        seen: set[int] = set()
        paths = [(function.address, {stack: 0}, frozenset[int]())]
        while paths:
            address, held, stored = paths.pop()
            if address in seen or (i := self._program.code.get(address)) is None:
                continue
            seen.add(address)
            effects = self.effects(i)
            if stack in held:
                use.depth[address] = held[stack]
            if (operand := effects.operand) and operand.base in held:
                at = held[operand.base] + operand.offset
                if not operand.width:
                    use.taken.add(at)
                elif effects.loads and at not in stored:
                    use.read[at] = max(operand.width, use.read.get(at, 0))
                if effects.stores:
                    use.written[at] = max(operand.width, use.written.get(at, 0))
                    stored |= {*range(at, at + operand.width)} if at >= 0 else set()
                    values = [r for r in effects.reads if r != operand.base]
                    for index, register in enumerate(values):
                        use.saved.setdefault(register, at + index * operand.width // len(values))
            after = {
                register: at for register, at in held.items() if register not in effects.writes
            }
            if effects.sets and (target := effects.sets[0]) in (stack, frame):
                after.pop(target, None)
                if effects.sets[1] in held:
                    after[target] = held[effects.sets[1]] + effects.sets[2]
            callee = self._program.callee(i) if i.flow is not Flow.CALL else None
            if callee and callee is not function and held.get(stack) == 0:
                self._inherit(use, self._program.behind_stub(callee))
            if i.flow is Flow.CALL and i.target == i.end and stack in after:
                after[stack] -= self._platform.pointer_size
            paths += [(to, after, stored) for to in self._successors(function, i)]
        return use

    def _inherit(self, use: StackUse, callee: Function) -> None:
        """After a tail call, the callee uses the same stack."""
        if callee.prototype and self.convention.optional:
            at, word = self.convention.first_on_stack, self._platform.pointer_size
            for kind in parameters_of(callee.prototype):
                use.read[at] = size = max(word, self.size_of(kind))
                at += size
        elif not callee.imported and len(self._stacks) < _MAX_CALLERS * _MAX_DEPTH:
            further = self.stack_use(callee)
            use.read |= further.read
            use.written |= further.written
            use.taken |= further.taken

    def _first_reads(
        self,
        function: Function,
        start: int,
        watched: frozenset[str],
        depth: int,
        *,
        pushes: bool = False,
    ) -> tuple[dict[str, int], frozenset[str]]:
        """Of these registers, those read before they are written, and those that reach a return."""
        read: dict[str, int] = {}
        returned = frozenset[str]()
        seen: dict[int, frozenset[str]] = {}
        paths = [(start, watched)]
        while paths:
            address, live = paths.pop()
            live -= seen.get(address, frozenset())
            if not live or (i := self._program.code.get(address)) is None:
                continue
            seen[address] = live | seen.get(address, frozenset())
            effects = self.effects(i)
            reads, writes = dict(effects.reads), effects.writes
            if pushes and self.convention.optional:
                reads[effects.pushed] = self._platform.pointer_size
            callee = self._program.callee(i)
            if entry := self._program.image.processor.kernel_entry(self._platform, i.text):
                reads, writes = self._kernel_inputs(i, entry), writes | {entry.result}
            elif callee and (i.flow is Flow.CALL or callee.address != function.address):
                reads |= self._passed_to(callee, i, depth + 1)
                if i.flow is Flow.CALL:
                    writes = self.changed_by(callee, depth + 1)
            elif i.flow is Flow.CALL and i.target != i.end:
                writes = self.scratch
            for register in live & reads.keys():
                read[register] = max(reads[register], read.get(register, 0))
            returned |= live if i.flow is Flow.RETURN else set()
            paths += [(to, live - writes) for to in self._successors(function, i)]
        return {
            r: self._float_width(function) if w == _VECTOR else w for r, w in read.items()
        }, returned

    def _float_width(self, function: Function) -> int:
        """A copy takes the whole register, so go by what the function computes with."""
        reads = (self.effects(i).reads.items() for i in self._body(function))
        widths = {w for each in reads for r, w in each if r in self.convention.floats}
        return 4 if widths - {_VECTOR} == {4} else 8

    def _kernel_inputs(self, call: Instruction, entry: KernelEntry) -> dict[str, int]:
        number = self.system_call_number(call, entry) if entry.kernel else None
        known = None if number is None else libc.system_calls(entry.kernel).get(number)
        return dict.fromkeys(entry.arguments[: known.arguments if known else 0], entry.size)

    def _passed_to(self, callee: Function, call: Instruction, depth: int) -> dict[str, int]:
        if callee.prototype and formats.takes_format(callee.prototype[1]) and not self._program.go:
            strings = self._program.strings
            texts = (strings.get(at, b"") for i in self._before(call) for at in i.references)
            text = next((text for text in texts if b"%" in text), b"").decode(errors="replace")
            further = formats.argument_types(text, "scanf" in callee.name) or []
            return self.registers_for([*parameters_of(callee.prototype), *further])
        return self.inputs(callee, depth)

    def changed_by(self, function: Function, depth: int = 0) -> frozenset[str]:
        """A compiler keeps values in the scratch registers that its own callee leaves alone."""
        if function.imported or depth >= _MAX_DEPTH:
            return self.scratch
        if function.address not in self._changed:
            self._changed[function.address] = self.scratch
            body, own = self._body(function), range(function.address, function.end)
            last = next((i for i in reversed(body) if i.flow is not Flow.PADDING), None)
            runs_on = last is None or last.flow in (Flow.NEXT, Flow.BRANCH, Flow.INVALID)
            changed = self.scratch if runs_on else frozenset[str]()
            for i in body:
                callee = self._program.callee(i)
                if callee and callee is not function:
                    changed |= self.changed_by(callee, depth + 1)
                elif i.flow is Flow.CALL or (
                    i.flow in (Flow.JUMP, Flow.BRANCH) and (i.target or 0) not in own
                ):
                    changed = self.scratch
                changed |= self.effects(i).writes & self.scratch
                if changed == self.scratch:
                    break
            self._changed[function.address] = changed
        return self._changed[function.address]

    def _successors(self, function: Function, i: Instruction) -> Iterator[int]:
        """Within the function. A jump through a table may lead to whatever nothing else does."""
        callee = self._program.callee(i)
        if i.flow is Flow.CALL and callee and not callee.returns:
            return
        if i.flow not in _ENDS and i.end not in self._program.functions:
            yield i.end
        if i.flow in (Flow.JUMP, Flow.BRANCH) and (not callee or callee is function):
            if i.target is not None:
                yield i.target
            elif i.memory is None:
                body = [each for each in self._body(function) if each.flow is not Flow.PADDING]
                targets = {each.target for each in body}
                after_end = (b.address for a, b in pairwise(body) if a.flow in _ENDS)
                yield from (at for at in after_end if at not in targets)

    def _before(self, instruction: Instruction) -> list[Instruction]:
        """The instructions that run straight into this one, the latest first."""
        function = self._program.function_at(instruction.address)
        body = self._body(function) if function else []
        index = bisect_left(body, instruction.address, key=lambda i: i.address)
        nearby = reversed(body[max(0, index - _LOOK_BACK) : index])
        return list(takewhile(lambda i: i.flow not in (*_ENDS, Flow.CALL), nearby))


def parameters_of(prototype: tuple[str, str]) -> list[str]:
    return [each for each in prototype[1][1:-1].split(", ") if each not in ("void", "...")]


def _is_float(kind: str) -> bool:
    return kind.startswith("float") and "*" not in kind
