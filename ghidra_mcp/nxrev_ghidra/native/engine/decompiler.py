"""Decompile one function: tell the console what it needs of the analysis, then ask for C."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nxrev_ghidra import literals
from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.analysis import golang, libc
from nxrev_ghidra.native.analysis.data import DataAnalysis
from nxrev_ghidra.native.analysis.pipeline import analyse
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.engine import console, ctext, varargs
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.image import LINUX_X86_64, LoadedImage
from nxrev_ghidra.records import Flow, Function, Segment, Variable

_LOST_TABLE = re.compile(r"Could not recover jumptable at (0x[0-9a-f]+)")
_RAW_ADDRESS = re.compile(r"(?:Ram|(?<!_r)0x)([0-9a-f]{4,16})\b")
_WRITTEN = re.compile(r"Read-only address \(ram,(0x[0-9a-f]+)\) is written")
_MAX_ROUNDS = 4
_MAX_PARTS = 32
_SELF_CHECK_SECONDS = 45


class FunctionScope:
    """The part of a program that one function needs, so that its size alone sets the cost."""

    def __init__(self, program: Analysis, subject: Function) -> None:
        self._program, self._subject = program, subject
        self.data: DataAnalysis = program.data_for(subject)
        self.body = program.body(subject)
        self._go = program.go if program.go and subject.address in program.go.span else None
        self.image = golang.view(program.image, self._go, self.body) if self._go else program.image
        self._functions = {subject.address: subject}
        self._variables: dict[int, Variable] = {}
        self._slots: set[int] = set()
        self._written: set[int] = set()  # slots that the code itself changes
        self._parts: dict[int, Function] = {}
        self._tail_calls: set[int] = set()
        self._tables: dict[int, list[int]] = {}
        self._calls: dict[int, str] = {}  # declarations that hold for one call
        self._follow(subject)

    def _follow(self, part: Function) -> None:
        """Take in code that shows as part of the subject: its own, and its cold parts."""
        if part.address in self._parts or len(self._parts) >= _MAX_PARTS:
            return
        program = self._program
        self._parts[part.address] = part
        self.image = self.image.without_helper_calls(program.body(part))
        for i in self.body if part is self._subject else program.body(part):
            self._include(i.references)
            to_function = i.target in program.functions and i.target != self._subject.address
            # Unless a jump is marked as a call, the callee's code is shown. A conditional jump
            # cannot be marked.
            if i.flow is Flow.JUMP and (to_function or i.memory in self.image.constant_slots):
                self._tail_calls.add(i.address)
            elif i.flow in (Flow.JUMP, Flow.BRANCH) and (
                other := program.function_at(i.target or 0)
            ):
                self._follow(other)

    def _include(self, addresses: Iterable[int]) -> None:
        image = self.image
        for address in addresses:
            if address in image.constant_slots:
                self._slots.add(address)
            held = [image.read_pointer(address)] if address in image.constant_slots else []
            for at in (address, *held):
                if function := self._program.functions.get(at):
                    self._functions[at] = self._behind_stub(function)
                elif variable := self.data.variable_at(at):
                    self._variables[variable.address] = variable
                elif (function := self._program.function_at(at)) and self._is_duff(function):
                    self._functions[at] = function

    def _behind_stub(self, function: Function) -> Function:
        """A library calls its own exported functions through stubs."""
        if function.stub_of is None or function.address == self._subject.address:
            return function
        return self._program.functions[function.stub_of]

    def _is_duff(self, function: Function) -> bool:
        """Go enters its unrolled loops in the middle."""
        name = self._go.names.get(function.address, "") if self._go else ""
        return name.startswith("runtime.duff") and function is not self._subject

    def learn_from(self, text: str) -> bool:
        """Take in what only decompiling brought out. False if there was nothing."""
        program, before = self._program, self._size()
        self._include(int(address, 16) for address in _RAW_ADDRESS.findall(text))
        self._written |= self._slots & {int(at, 16) for at in _WRITTEN.findall(text)}
        for jump in {int(at, 16) for at in _LOST_TABLE.findall(text)} - self._tables.keys():
            if targets := self.image.processor.jump_table(program, self.body, jump):
                self._tables[jump] = targets
                for part in filter(None, map(program.function_at, targets)):
                    self._follow(part)
        callees = {
            i.address: self._behind_stub(callee) for i in self.body if (callee := program.callee(i))
        }
        self._calls.update(varargs.short_calls(text, self.body, self.data.strings, callees))
        return self._size() > before

    def _size(self) -> int:
        known = self._functions, self._variables, self._slots, self._written, self._tables
        return sum(len(part) for part in (*known, self._calls))

    def call_overrides(self) -> list[str]:
        """Commands that need the subject loaded."""
        return [f"override prototype {at:#x} {call};" for at, call in sorted(self._calls.items())]

    def declarations(self) -> Iterator[str]:
        """Commands that describe the scope, and leave the subject selected."""
        image = self.image
        yield "option readonly on"
        yield "option maxlinewidth 120"
        yield from golang.options(image, self._go) if self._go else ()
        yield from (f"parse line {typedef}" for typedef in libc.typedefs(image.platform))
        for segment in image.segments:
            if not segment.writable:
                yield f"readonly [ram,{segment.start:#x},{segment.size}]"
        for slot in sorted(self._slots - self._written):
            yield f"readonly [ram,{slot:#x},{image.platform.pointer_size}]"
        # Before any function: with one selected, these would become its locals.
        for at, variable in sorted(self._variables.items()):
            yield f"map address {at:#x} {_declare(variable)}"
        for at in sorted(self._functions, key=lambda at: (at == self._subject.address, at)):
            function, is_subject = self._functions[at], at == self._subject.address
            yield f"map function {at:#x} {alias(at)}" + " nocode" * (not is_subject)
            if function.prototype:
                yield f"parse line extern {alias(at).join(function.prototype)};"
            yield from self._go_parameters(function)
            if not function.returns:
                yield f"option noreturn {alias(at)}"
        yield from (f"override flow {jump:#x} callreturn" for jump in sorted(self._tail_calls))
        for jump, targets in sorted(self._tables.items()):
            yield f"override jumptable {jump:#x} table {' '.join(map(hex, targets))}"

    def _go_parameters(self, function: Function) -> Iterator[str]:
        """Unlike a prototype, these leave the result to be inferred."""
        if (go := self._go) is None:
            return
        name = go.names.get(function.address, "")
        if function.prototype == golang.helper_prototype(self.image, go, name):  # not the agent's
            found = golang.parameters(go, self._program.body(function))
            for index, (register, kind) in enumerate(found):
                yield f"map param {index} %{register} {kind} param_{index + 1}"

    def reword(self, text: str, renames: Mapping[str, str]) -> str:
        program = self._program
        names = {
            at: f.name if at in program.functions else program.label(at)
            for at, f in self._functions.items()
        }
        for at, variable in self._variables.items():
            is_literal = at in self.data.go_literals
            name = literals.literal(self.data.go_literals[at]) if is_literal else variable.name
            names[at] = program.global_names.get(at, name)
        shadows = {*program.local_names.get(self._subject.address, {}).values()}
        shadows |= {*re.findall(r"(?<=[ *])\w+(?=[,)])", "".join(self._subject.prototype or ()))}
        names = {at: "::" * (name in shadows) + name for at, name in names.items()}
        local_names = {f"DAT_{at:08x}": name for at, name in program.global_names.items()}
        local_names |= renames
        lines = [ctext.tidy(text, names, local_names, self.image.platform.long_size)]
        if self._go:
            for at, held in golang.headers(self.image, sorted(self._variables)).items():
                lines.append(f"// {names[at]} holds the string {literals.literal(held)}")
        return "\n".join([*(f"// {full}" for full in self._subject.spellings[1:]), *lines])


def decompile(program: Analysis, function: Function, deadline: float) -> str:
    scope, text, places = _run(program, function, deadline)
    renames = _local_names(program, function, places, deadline)
    return scope.reword(text, renames)


def _local_names(
    program: Analysis, function: Function, places: Mapping[str, str], deadline: float
) -> dict[str, str]:
    """The agent's names by today's default names: an edit since may have renumbered those."""
    revisions = {len(program.revisions): places}
    current = {place: name for name, place in places.items()}
    renames = {}
    for original, name in program.local_names.get(function.address, {}).items():
        old, _, stamp = original.partition("@")
        if stamp and (revision := int(stamp)) < len(program.revisions):
            if revision not in revisions:
                earlier = replace(program, functions=program.revisions[revision])
                then = earlier.functions[function.address]
                _, _, revisions[revision] = _run(earlier, then, deadline)
            old = current.get(revisions[revision].get(old, ""), "")
        renames[old] = name
    return renames


def _run(
    program: Analysis, function: Function, deadline: float
) -> tuple[FunctionScope, str, dict[str, str]]:
    """The scope, the console's C, and the places of its temporaries."""
    scope = FunctionScope(program, function)
    # Variable arguments of a call through a slot only show once the callee is known.
    passes = 2 if any(i.memory in program.image.import_slots for i in scope.body) else 1
    load = f"load function {alias(function.address)}"
    own_prototype = f"parse line extern {alias(function.address).join(function.prototype or ())};"
    for _ in range(_MAX_ROUNDS):
        commands = [*scope.declarations(), load, *scope.call_overrides(), *["decompile"] * passes]
        *replies, text, symbols = console.run(
            scope.image, [*commands, "print C", "print map"], deadline
        )
        for command, reply in zip(commands, replies, strict=True):
            if command in (load, "decompile", own_prototype) and (error := console.error_in(reply)):
                raise ToolError(f"the decompiler gave up ({error})")
        if not scope.learn_from(text):
            break
    return scope, text, ctext.temporaries(symbols)


def self_check() -> None:
    """Raise ToolError unless a few built-in bytes decompile to what they mean."""
    code = bytearray.fromhex("8d472a c3")  # lea eax, [rdi + 42]; ret
    start = 0x1000
    segments, region = [Segment(start, len(code), code)], range(start, start + len(code))
    program = analyse(LoadedImage(LINUX_X86_64, segments, x86, entry=start, code=[region]))
    text = decompile(program, program.functions[start], time.monotonic() + _SELF_CHECK_SECONDS)
    if "return param_1 + 0x2a;" not in text:
        raise ToolError(f"the decompiler gave a wrong answer: {text!r}")


def _declare(variable: Variable) -> str:
    name = alias(variable.address)
    if variable.is_text:
        return f"char {name}[{variable.size}]"
    if variable.size in (1, 2, 4, 8):
        return f"xunknown{variable.size} {name}"
    return f"xunknown1 {name}[{variable.size}]"
