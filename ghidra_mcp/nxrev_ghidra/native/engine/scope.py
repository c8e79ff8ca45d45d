"""The part of a program that one function needs, as commands for the console."""

import re
from collections.abc import Iterable, Iterator, Mapping

from nxrev_ghidra.literals import WideText
from nxrev_ghidra.native.analysis import golang, libc
from nxrev_ghidra.native.analysis.data_flow import DataFlow
from nxrev_ghidra.native.analysis.discovery import ends_function
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.analysis.protection import Protection
from nxrev_ghidra.native.engine import signatures
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.engine.kernel_calls import KernelCalls
from nxrev_ghidra.native.engine.raw_code import ShownCall
from nxrev_ghidra.records import Flow, Function, Instruction, Variable

_LOST_TABLE = re.compile(r"Could not recover jumptable at (0x[0-9a-f]+)")
_RAW_ADDRESS = re.compile(r"(?:Ram|(?<!_r)0x)([0-9a-f]{4,16})\b")
_WRITTEN = re.compile(r"Read-only address \(ram,(0x[0-9a-f]+)\) is written")
_MAX_PARTS = 32


class FunctionScope:
    """Only what the function names is in it, so that its size alone sets the cost."""

    def __init__(self, program: Analysis, subject: Function, *, is_handler: bool = False) -> None:
        self.program, self.subject, self._is_handler = program, subject, is_handler
        self.data = program.data_for(subject)
        self.body = program.body(subject)
        self.go = program.go if program.go and subject.address in program.go.span else None
        self.image = golang.view(program.image, self.go, self.body) if self.go else program.image
        self.flow = DataFlow(program)
        self.protection = Protection(program, self.flow)
        self.kernel_calls = KernelCalls(program.image, self.flow, subject.address)
        self.functions = {subject.address: subject}
        self.variables: dict[int, Variable] = {}
        self.parts: dict[int, Function] = {}
        self.instructions: list[Instruction] = []  # of all parts
        self._slots: set[int] = set()
        self._written: set[int] = set()  # slots that the program itself changes
        self._tail_calls: set[int] = set()
        self._last_calls: set[int] = set()
        self._tables: dict[int, list[int]] = {}
        self._calls: dict[int, str] = {}  # declarations that hold for one call
        self._result: list[str] = []
        self.unknown_formats: set[str] = set()  # callees that get a format which is no literal
        self.texts: dict[int, bytes] = {}  # what prototypes show to be strings
        self._volatile: set[int] = set()
        self._follow(subject)

    def _follow(self, part: Function) -> None:
        """Take in code that shows as part of the subject: its own, and its cold parts."""
        if part.address in self.parts or len(self.parts) >= _MAX_PARTS:
            return
        program = self.program
        self.parts[part.address] = part
        body = self.body if part is self.subject else program.body(part)
        self.instructions += body
        self.image = self.image.without_helper_calls(body)
        self.kernel_calls.add(body)
        for i in body:
            self._include(i.references)
            # Unless a jump is marked as a call, the callee's code is shown. A conditional jump
            # cannot be marked.
            if i.flow is Flow.JUMP and self._is_tail_call(i):
                self._tail_calls.add(i.address)
            elif i.flow in (Flow.JUMP, Flow.BRANCH) and (
                other := program.function_at(i.target or 0)
            ):
                self._follow(other)
        for i in self._global_stores(body):
            if self.flow.is_overwritten(part, i):
                self._volatile.add(i.memory or 0)
        if last := next((i for i in reversed(body) if i.flow is not Flow.PADDING), None):
            self._pass_end(part, last)

    def _pass_end(self, part: Function, last: Instruction) -> None:
        """A compiler ends a function with a call that does not return. Other code may run on."""
        program, callee = self.program, self.program.callee(last)
        if last.flow is Flow.CALL and last.address not in self.kernel_calls.places:
            if callee and not callee.returns:
                return
            if ends_function(program.image, program.code, last, part.address, part.end):
                self._last_calls.add(last.address)
                return
        following = program.functions.get(part.end)
        if following and last.flow in (Flow.NEXT, Flow.BRANCH, Flow.CALL):
            self._follow(following)

    def _global_stores(self, body: Iterable[Instruction]) -> list[Instruction]:
        fixed = (i for i in body if i.memory is not None and i.memory not in self._slots)
        return [i for i in fixed if self.flow.effects(i).stores]

    def _is_tail_call(self, jump: Instruction) -> bool:
        """A jump that leaves the frame in place goes to a cold part of the same function."""
        if jump.memory in self.image.constant_slots:
            return True
        callee = self.program.functions.get(jump.target or 0)
        if callee is None or callee.address == self.subject.address:
            return False
        if callee.imported or callee.stub_of:
            return True
        if self._is_handler or callee.name.endswith(".cold"):
            return False
        return bool(self.go) or self.flow.stack_use(self.subject).depth.get(jump.address, 0) >= 0

    def _include(self, addresses: Iterable[int]) -> None:
        image, program = self.image, self.program
        for address in addresses:
            held = []
            if address in image.constant_slots:
                held = [image.read_pointer(address)]
                self._slots.add(address)
                if self.protection.stores_into(range(address, address + 1)):
                    self._written.add(address)
            for at in (address, *held):
                if function := program.functions.get(at):
                    is_subject = at == self.subject.address
                    self.functions[at] = (
                        self.subject if is_subject else program.behind_stub(function)
                    )
                elif variable := self.data.variable_at(at):
                    self.variables[variable.address] = variable
                elif (function := program.function_at(at)) and self._is_duff(function):
                    self.functions[at] = function

    def _is_duff(self, function: Function) -> bool:
        """Go enters its unrolled loops in the middle."""
        name = self.go.names.get(function.address, "") if self.go else ""
        return name.startswith("runtime.duff") and function is not self.subject

    def learn_from(self, text: str, calls: Mapping[int, ShownCall]) -> bool:
        """Take in what only decompiling brought out. False if there was nothing."""
        program, before = self.program, self._size()
        self._include(int(address, 16) for address in _RAW_ADDRESS.findall(text))
        self._written |= self._slots & {int(at, 16) for at in _WRITTEN.findall(text)}
        if "Removing unreachable block" in text:
            # A handler of signals or another thread may change what the function has just stored.
            loaded = {i.memory for i in self.instructions if self.flow.effects(i).loads}
            stores = self._global_stores(self.instructions)
            self._volatile |= {i.memory for i in stores if i.memory and i.memory in loaded}
        for jump in {int(at, 16) for at in _LOST_TABLE.findall(text)} - self._tables.keys():
            if targets := self.image.processor.jump_table(program, self.body, jump):
                self._tables[jump] = targets
                for part in filter(None, map(program.function_at, targets)):
                    self._follow(part)
        if not self.go:
            for at, call in calls.items():
                self._learn_call(at, call)
            if not (self._result or self._is_handler):
                result = signatures.missed_result(self.flow, self.subject, text)
                self._result = [result] if result else []
        return self.kernel_calls.learn_from(calls) or self._size() > before

    def _learn_call(self, address: int, call: ShownCall) -> None:
        program, callee = self.program, self.functions.get(call.callee or 0)
        full = signatures.full_call(program, self.flow, callee, call) if callee else None
        if callee:
            self.texts |= signatures.texts_passed(self.data, callee, call)
        if callee and signatures.has_unknown_format(callee, call):
            self.unknown_formats.add(callee.name)
            full = signatures.stack_call(program, self.flow, address, call)
        elif call.callee is None:
            full = signatures.stack_call(program, self.flow, address, call)
        if full:
            self._calls.setdefault(address, full)

    def _size(self) -> int:
        known = self.functions, self.variables, self._slots, self._written, self._tables
        return sum(len(part) for part in (*known, self._calls, self._result, self._volatile))

    @property
    def passes(self) -> int:
        """The arguments of a call through a slot only show once the callee is known."""
        indirect = self.subject.address in self.kernel_calls.places or any(
            i.memory in self.image.constant_slots and i.flow in (Flow.CALL, Flow.JUMP)
            for i in self.instructions
        )
        return 2 if indirect else 1

    def call_overrides(self) -> list[str]:
        """Commands that each need the subject loaded, and unload it."""
        return [f"override prototype {at:#x} {call};" for at, call in sorted(self._calls.items())]

    def declarations(self) -> Iterator[str]:
        """Commands that describe the scope, and leave the subject selected."""
        image = self.image
        yield "option readonly on"
        yield "option maxlinewidth 120"
        yield from golang.options(image, self.go) if self.go else ()
        yield from (f"parse line {typedef}" for typedef in libc.typedefs(image.platform))
        for span in self.constant_memory():
            yield f"readonly [ram,{span.start:#x},{len(span)}]"
        for slot in sorted(self._slots - self._written):
            yield f"readonly [ram,{slot:#x},{image.platform.pointer_size}]"
        for variable in filter(None, map(self.data.variable_at, sorted(self._volatile))):
            yield f"volatile [ram,{variable.address:#x},{variable.size}]"
        # Before any function: with one selected, these would become its locals.
        for at, variable in sorted(self.variables.items()):
            yield f"map address {at:#x} {self._declare(variable)}"
        yield from self.kernel_calls.declarations()
        others = self.functions.keys() - self.kernel_calls.places.values()
        for at in sorted(others, key=lambda at: (at == self.subject.address, at)):
            function, is_subject = self.functions[at], at == self.subject.address
            yield f"map function {at:#x} {alias(at)}" + " nocode" * (not is_subject)
            yield from self._signature(at, function)
            if not function.returns:
                yield f"option noreturn {alias(at)}"
        calls = [
            i for i in self.instructions if i.flow is Flow.CALL and i.target != self.subject.address
        ]
        yield from (
            ()
            if self.go
            else signatures.keeping(self.program, self.flow, calls, self.protection.holds)
        )
        yield from self._result
        for at in sorted(self._tail_calls | self._last_calls):
            yield f"override flow {at:#x} callreturn"
        for at in sorted(self._last_calls):
            yield f"comment instruction {at:#x} The function ends here: this call does not return"
        for jump, targets in sorted(self._tables.items()):
            yield f"override jumptable {jump:#x} table {' '.join(map(hex, targets))}"

    def constant_memory(self) -> Iterator[range]:
        """What the decompiler may put into the C by value. Never code: a debugger changes it."""
        for segment in self.image.segments if self.protection.holds else ():
            start = segment.start
            for code in self.image.code if not segment.writable else ():
                if code.start < segment.end and start < code.stop:
                    yield from filter(None, [range(start, code.start)])
                    start = code.stop
            if not segment.writable and start < segment.end:
                yield range(start, segment.end)

    def _signature(self, at: int, function: Function) -> Iterator[str]:
        if function.prototype:
            yield from signatures.declared(self.image.platform, function.prototype, alias(at))
        if go := self.go:
            helper = golang.helper_prototype(self.image, go, go.names.get(function.address, ""))
            if function.prototype == helper and at == function.address:  # not the agent's
                yield from signatures.go_signature(self.program, self.flow, function)
        elif not function.prototype and at != self.subject.address:
            yield from signatures.least_parameters(self.program, self.flow, function, alias(at))

    def _declare(self, variable: Variable) -> str:
        name = alias(variable.address)
        if variable.is_text:
            text = self.data.strings[variable.address]
            if isinstance(text, WideText):
                return f"wchar{text.unit} {name}[{variable.size // text.unit}]"
            return f"char {name}[{variable.size}]"
        if variable.size in (1, 2, 4, 8):
            return f"xunknown{variable.size} {name}"
        return f"xunknown1 {name}[{variable.size}]"
