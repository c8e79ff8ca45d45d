"""The result of analysis: all that the tools and the decompiler know of one program.

It never changes. An edit makes a new one, which shares what is unaffected.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

from nxrev_ghidra.names import display
from nxrev_ghidra.native.analysis import golang
from nxrev_ghidra.native.analysis.data import DataAnalysis
from nxrev_ghidra.native.analysis.discovery import reachable_end
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Flow, Function, Instruction, Variable

_TEMPORARY = re.compile(r"[a-zA-Z]+Var\d+")


_Symbol = TypeVar("_Symbol", Function, Variable)


@dataclass(frozen=True)
class Analysis:
    image: LoadedImage
    code: Mapping[int, Instruction]
    functions: dict[int, Function]  # in address order, without overlaps
    data: DataAnalysis
    main: int | None = None
    go: golang.GoTable | None = None
    global_names: Mapping[int, str] = field(default_factory=dict)  # given by edits, as are:
    local_names: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # function: old: new
    # The functions before each edit that can change the C. A temporary's number only holds until
    # then, so its old name is kept with the revision that it is from: `iVar1@0`.
    revisions: tuple[dict[int, Function], ...] = ()

    @property
    def go_version(self) -> str:
        """The oldest release of Go that can have built it; empty for other programs."""
        return self.go.version if self.go else ""

    # In a Go program, the first use of these three decodes all of the code.
    @cached_property
    def variables(self) -> dict[int, Variable]:
        """In address order, without overlaps."""
        found = self.data.variables
        renamed = self.global_names.items()
        return found | {at: replace(found[at], name=name) for at, name in renamed if at in found}

    @property
    def strings(self) -> dict[int, bytes]:
        return self.data.strings

    @property
    def references(self) -> dict[int, list[int]]:
        """Address: the instructions and pointers that name it."""
        return self.data.references

    @cached_property
    def addresses(self) -> dict[str, int]:
        """The address of each name."""
        functions = self.functions.values()
        variables = self.data.restricted_to([]).variables if self.go else self.variables
        return (
            {spelling: f.address for f in functions for spelling in f.spellings}
            | {v.name: at for at, v in variables.items() if at not in self.global_names}
            | {name: at for at, name in self.global_names.items()}
            | {function.name: function.address for function in functions}
        )

    @cached_property
    def kernel_calls(self) -> list[Instruction]:
        entry, platform = self.image.processor.kernel_entry, self.image.platform
        return [i for i in self.code.values() if entry(platform, i.text)]

    @cached_property
    def _function_starts(self) -> list[int]:
        return list(self.functions)

    @cached_property
    def _variable_starts(self) -> list[int]:
        return list(self.variables)

    def function_at(self, address: int) -> Function | None:
        return _holder(self.functions, self._function_starts, address)

    def symbol_at(self, address: int) -> Function | Variable | None:
        """The function or variable that holds `address`."""
        return self.function_at(address) or _holder(self.variables, self._variable_starts, address)

    def label(self, address: int) -> str:
        """`name` or `name+0x10`; empty if nothing is there."""
        if (symbol := self.symbol_at(address)) is None:
            return ""
        offset = address - symbol.address
        return f"{symbol.name}+{offset:#x}" if offset else symbol.name

    def body(self, function: Function) -> list[Instruction]:
        body, address = [], function.address
        while address < function.end and (instruction := self.code.get(address)):
            body.append(instruction)
            address = instruction.end
        return body

    def decode(self, start: int, stop: int) -> Iterator[Instruction]:
        return self.image.processor.decode(self.image, start, stop)

    def instruction_at(self, address: int) -> Instruction | None:
        return self.code.get(address)

    def users_of(self, address: int) -> Sequence[int]:
        return self.references.get(address, ())

    def references_to(self, address: int) -> set[int]:
        # A use of any element is a use of the array, and a use of a slot one of what it holds.
        image, variable = self.image, self.variables.get(address)
        span = range(address, variable.end if variable else address + 1)
        slots = {slot for slot in image.constant_slots if image.read_pointer(slot) in span}
        return {
            source
            for to, found in self.references.items()
            if to in span or to in slots
            for source in found
        }

    def callee(self, instruction: Instruction) -> Function | None:
        """The function at whose start a call or jump lands."""
        if instruction.flow not in (Flow.CALL, Flow.JUMP, Flow.BRANCH):
            return None
        address, slot = instruction.target, instruction.memory
        if slot is not None and slot in self.image.constant_slots:
            address = self.image.read_pointer(slot)
        return None if address is None else self.functions.get(address)

    def behind_stub(self, function: Function) -> Function:
        """A library calls its own exported functions through stubs."""
        return function if function.stub_of is None else self.functions[function.stub_of]

    def calls_of(self, function: Function) -> list[Instruction]:
        """The calls and jumps that lead to it, also through a stub or a slot."""
        found = []
        for source in sorted(self.references_to(function.address)):
            if (instruction := self.code.get(source)) and self.callee(instruction):
                holder = self.function_at(source)
                is_stub = holder and holder.stub_of == function.address != holder.address
                found += self.calls_of(holder) if holder and is_stub else [instruction]
        return found

    def data_for(self, function: Function) -> DataAnalysis:
        """At least the data that `function` names, without decoding any other."""
        if self.go and function.address in self.go.span:
            return self.data.restricted_to(self.body(function))
        return self.data

    def strings_in(self, function: Function) -> dict[int, bytes]:
        strings = self.data_for(function).strings
        return {
            at: strings[at] for i in self.body(function) for at in i.references if at in strings
        }

    def with_function(self, address: int, name: str | None = None) -> Self:
        """With a function at `address`. One that held the address now ends there."""
        if address in self.functions:
            return self.with_name(address, name) if name else self
        segment = self.image.segment_at(address)
        if segment is None or address >= (stored := segment.start + len(segment.data)):
            raise ValueError(f"the file has no bytes for {address:#x}")
        functions = dict(self.functions)
        if around := self.function_at(address):
            functions[around.address] = replace(around, end=address)
            end = around.end
        else:
            limit = min([stored, *(at for at in functions if at > address)])
            end = reachable_end(self.image, address, limit)
        functions[address] = Function(address, end, display(name or f"FUN_{address:08x}"))
        changed = replace(self._revised(), functions=dict(sorted(functions.items())))
        if address in self.code:
            return changed
        found = self.image.processor.decode(self.image, address, end)
        code = {i.address: i for i in (*self.code.values(), *found)}
        return replace(changed, code=code, data=replace(self.data, code=code))

    def with_name(self, address: int, name: str) -> Self:
        """With another name for the function or global variable at `address`."""
        if address in self.functions:
            return self._with(replace(self.functions[address], name=display(name)))
        return replace(self, global_names={**self.global_names, address: display(name)})

    def with_prototype(self, address: int, prototype: tuple[str, str]) -> Self:
        return self._revised()._with(replace(self.functions[address], prototype=prototype))

    def with_local_name(self, address: int, shown: str, name: str) -> Self:
        """With another name for what the C of the function at `address` now calls `shown`."""
        names = self.local_names.get(address, {})
        fresh = f"{shown}@{len(self.revisions)}" if _TEMPORARY.fullmatch(shown) else shown
        original = next((old for old, new in names.items() if new == shown), fresh)
        return replace(self, local_names={**self.local_names, address: {**names, original: name}})

    def without_local_names(self, address: int, names: Set[str]) -> Self:
        renames = self.local_names.get(address, {})
        kept = {old: new for old, new in renames.items() if names.isdisjoint((old, new))}
        return replace(self, local_names={**self.local_names, address: kept})

    def _revised(self) -> Self:
        return replace(self, revisions=(*self.revisions, self.functions))

    def _with(self, function: Function) -> Self:
        return replace(self, functions=self.functions | {function.address: function})


def _holder(symbols: Mapping[int, _Symbol], starts: Sequence[int], address: int) -> _Symbol | None:
    index = bisect_right(starts, address)
    symbol = symbols[starts[index - 1]] if index else None
    return symbol if symbol and address < symbol.end else None
