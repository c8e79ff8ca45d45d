"""One file in the full Ghidra, as the tools see it. Edits change it in place."""

import math
import re
import time
import weakref
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

from ghidra.app.cmd.disassemble import DisassembleCommand
from ghidra.app.cmd.function import CreateFunctionCmd
from ghidra.app.decompiler import DecompileOptions, DecompInterface, PrettyPrinter
from ghidra.app.util import PseudoDisassembler
from ghidra.program.model.address import AddressSet
from ghidra.program.model.data import StringDataInstance
from ghidra.program.model.pcode import HighFunctionDBUtil
from ghidra.program.model.symbol import SourceType
from ghidra.program.util import DefinedStringIterator
from ghidra.util.exception import UsrException
from ghidra.util.task import TaskMonitor
from java.lang import IllegalArgumentException, Object

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.full import loading, signatures
from nxrev_ghidra.full.memory import address_in, is_in_memory, memory_map, number
from nxrev_ghidra.full.symbols import Symbols
from nxrev_ghidra.literals import WideText
from nxrev_ghidra.names import display
from nxrev_ghidra.records import Flow, Function, Instruction, ProgramSource, Variable

_ANALYSIS_SECONDS = 1800
_IMPORT_SECONDS = 300
_EDIT_SECONDS = 40
_MAX_LINE = 120
_MAX_CLEARED = 1 << 16
# Tables for the loader and the unwinder, which refer to everything.
_BOOKKEEPING = re.compile(
    r"\.(eh_frame\w*|dyn(sym|amic)|rela?\..*|[px]data|gcc_except_table)|Headers"
)
_CALL_WITH_CODE = re.compile(r"\(\s*(?:\([\w *]+\))?&?(?:FUN|LAB)_(?:[a-z]+_)?([0-9a-f]+)\s*[,)]")


class FullProgram:
    def __init__(self, source: ProgramSource) -> None:
        owner = Object()
        self._java = loading.load(source, owner)
        weakref.finalize(self, self._java.release, owner)  # when an import is replaced
        self.image = image = memory_map(self._java)
        source.check_size(image.code)
        loading.analyse(
            self._java, _ANALYSIS_SECONDS if source.code_limit is None else _IMPORT_SECONDS
        )
        if source.raw:
            image.format = f"raw code for {image.platform.language}"
            image.entry = image.shift = source.raw.base
        self._symbols = Symbols(self._java, image)
        if source.raw and source.raw.base not in self.functions:
            with suppress(ToolError):  # it may start with data
                self.with_function(source.raw.base, "entry")
        about = self._java.getOptions("Program Information")
        self.go_version = about.getValueAsString("Golang go version") or ""
        for at, function in self._symbols.java.items():
            if function.isExternal():
                library = function.getExternalLocation().getLibraryName()
                if library in self.image.libraries:
                    self.image.import_libraries[self.functions[at].name] = library
        own = [function for function in self.functions.values() if not function.imported]
        by_name = {name: each.address for each in own for name in (*each.spellings, each.name)}
        self.main = next(filter(None, map(by_name.get, ("main.main", "main", "_main"))), None)
        if self.main is None and not source.raw and (main := self._passed_at_startup()):
            with suppress(ToolError):
                (self.with_name if main in self.functions else self.with_function)(main, "main")
                self.main = main

    def _passed_at_startup(self) -> int | None:
        """Ghidra names no `main` in a stripped file. musl passes it on one call deep."""
        if (entry := self.functions.get(self.image.entry or 0)) is None:
            return None
        callees = filter(None, map(self.callee, self.body(entry)))
        for function in [entry, *(callee for callee in callees if not callee.imported)][:2]:
            with suppress(ToolError):
                text = self.decompile(function, time.monotonic() + _EDIT_SECONDS)
                passed = _CALL_WITH_CODE.search(text)
                if passed and self.image.code_at(at := int(passed[1], 16)):
                    return at
        return None

    @property
    def functions(self) -> Mapping[int, Function]:
        return self._symbols.functions

    @property
    def addresses(self) -> Mapping[str, int]:
        return self._symbols.addresses

    @cached_property
    def strings(self) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for item in DefinedStringIterator.forProgram(self._java):
            string = StringDataInstance.getStringDataInstance(item)
            if is_in_memory(self._java, item.getAddress()) and (text := string.getStringValue()):
                text = text.encode(errors="replace").decode()
                unit = {"UTF-16": 2, "UTF-32": 4}.get(string.getCharsetName()[:6])
                wide = unit and WideText.of(text, unit, self.image.platform.wchar_size)
                found[number(item.getAddress())] = wide or text.encode()
        return dict(sorted(found.items()))

    def function_at(self, address: int) -> Function | None:
        if (place := self._at(address)) is None:
            return None
        function = self._java.getFunctionManager().getFunctionContaining(place)
        return self._starting_at(place if function is None else function.getEntryPoint())

    def symbol_at(self, address: int) -> Function | Variable | None:
        if function := self.function_at(address):
            return function
        place = self._at(address)
        item = None if place is None else self._java.getListing().getDataContaining(place)
        if item is None or (symbol := item.getPrimarySymbol()) is None:
            return None
        name = display(symbol.getName(True))
        return Variable(number(item.getAddress()), int(item.getLength()), name)

    def label(self, address: int) -> str:
        if (symbol := self.symbol_at(address)) is None:
            return ""
        offset = 0 if isinstance(symbol, Function) and symbol.imported else address - symbol.address
        return f"{symbol.name}{offset:+#x}" if offset else symbol.name

    def body(self, function: Function) -> list[Instruction]:
        places = self._symbols.java[function.address].getBody()
        return list(map(self._instruction, self._java.getListing().getInstructions(places, True)))

    def instruction_at(self, address: int) -> Instruction | None:
        found = self._java.getListing().getInstructionAt(self._at(address))
        return None if found is None else self._instruction(found)

    def decode(self, start: int, stop: int) -> Iterator[Instruction]:
        decoder = PseudoDisassembler(self._java)
        step = int(self._java.getLanguage().getInstructionAlignment())
        while start < stop:
            found = self.instruction_at(start)
            with suppress(UsrException):
                if found is None and (fresh := decoder.disassemble(self._at(start))) is not None:
                    found = self._instruction(fresh)
            found = found or Instruction(start, step, "??", Flow.INVALID)
            yield found
            start = found.end

    def callee(self, instruction: Instruction) -> Function | None:
        return None if instruction.target is None else self.functions.get(instruction.target)

    def users_of(self, address: int) -> list[int]:
        return list(map(number, self._sources(self._at(address))))

    def references_to(self, address: int) -> set[int]:
        homes = self._symbols.homes
        if places := [place for place, home in homes.items() if home == address]:
            sources = {number(source) for place in places for source in self._sources(place)}
            return {at for at in sources if self.function_at(at) != self.functions[address]}
        symbol, last = self.symbol_at(address), address
        if isinstance(symbol, Variable) and symbol.address == address:
            last = symbol.end - 1  # a use of any element is a use of the array
        span = AddressSet(self._at(address), self._at(last))
        used = self._java.getReferenceManager().getReferenceDestinationIterator(span, True)
        return {number(source) for place in used for source in self._sources(place)}

    def strings_in(self, function: Function) -> dict[int, bytes]:
        named = (at for instruction in self.body(function) for at in instruction.references)
        return {at: self.strings[at] for at in named if at in self.strings}

    def decompile(self, function: Function, deadline: float) -> str:
        results = self._decompiled(function.address, deadline - time.monotonic())
        # With no transformer, names are printed as the tools take them.
        printer = PrettyPrinter(results.getFunction(), results.getCCodeMarkup(), None)
        return "\n".join(filter(None, map(str.rstrip, printer.print_().getC().splitlines())))

    def with_function(self, address: int, name: str | None = None) -> Self:
        if address not in self.image.stored(address, 1):
            raise ValueError(f"the file has no bytes for {address:#x}")
        place, listing = self._at(address), self._java.getListing()
        with self._editing() as monitor:
            if listing.getInstructionAt(place) is None:
                self._clear_way(address)
                DisassembleCommand(place, None, True).applyTo(self._java, monitor)
            command = CreateFunctionCmd(name, place, None, SourceType.USER_DEFINED)
            command.applyTo(self._java, monitor)
            if listing.getFunctionAt(place) is None:
                raise ToolError(f"Ghidra makes no function at {address:08x}.")
        return self

    def with_name(self, address: int, name: str) -> Self:
        table, everywhere = self._java.getSymbolTable(), self._java.getGlobalNamespace()
        with self._editing():
            if (function := self._symbols.java.get(address)) is None:
                table.createLabel(self._at(address), name, SourceType.USER_DEFINED).setPrimary()
                return self
            namespace = function.getParentNamespace() if function.isExternal() else everywhere
            function.getSymbol().setNameAndNamespace(name, namespace, SourceType.USER_DEFINED)
        return self

    def with_prototype(self, address: int, prototype: tuple[str, str]) -> Self:
        with self._editing():
            signatures.apply(self._symbols.java[address], prototype)
        return self

    def with_local_name(self, address: int, shown: str, name: str) -> Self:
        variables = self._decompiled(address, _EDIT_SECONDS).getHighFunction().getLocalSymbolMap()
        if (symbol := variables.getNameToSymbolMap().get(shown)) is None:
            raise ToolError(f"Ghidra cannot rename {shown}.")
        with self._editing():
            HighFunctionDBUtil.updateDBVariable(symbol, name, None, SourceType.USER_DEFINED)
        return self

    def without_local_names(self, address: int, names: Set[str]) -> Self:
        with self._editing():
            for variable in self._symbols.java[address].getLocalVariables():
                if variable.getName() in names:
                    variable.setName(None, SourceType.DEFAULT)
        return self

    def _clear_way(self, start: int) -> None:
        """What was taken for data, or for other instructions, would stop the disassembly."""
        listing = self._java.getListing()
        for each in self.decode(start, self.image.stored(start, _MAX_CLEARED).stop):
            if each.flow is Flow.INVALID or self.instruction_at(each.address):
                return
            listing.clearCodeUnits(self._at(each.address), self._at(each.end - 1), False)
            if each.flow in (Flow.JUMP, Flow.RETURN):
                return

    @contextmanager
    def _editing(self) -> Iterator[Any]:
        """An edit that Ghidra refuses is rolled back."""
        try:
            with loading.analysing_changes(self._java, _EDIT_SECONDS) as monitor:
                yield monitor
        except (UsrException, IllegalArgumentException) as error:
            raise ToolError(f"Ghidra refuses that: {display(str(error.getMessage()))}") from None
        finally:
            self._symbols = Symbols(self._java, self.image)
            vars(self).pop("strings", None)

    def _decompiled(self, address: int, seconds: float) -> Any:
        """With a process of its own, so that calls neither wait for nor depend on one another."""
        options, decompiler = DecompileOptions(), DecompInterface()
        options.grabFromProgram(self._java)
        options.setMaxWidth(_MAX_LINE)
        decompiler.setOptions(options)
        try:
            if not decompiler.openProgram(self._java):
                raise ToolError(f"the decompiler crashed ({display(decompiler.getLastMessage())})")
            function, limit = self._symbols.java[address], max(1, math.floor(seconds))
            results = decompiler.decompileFunction(function, limit, TaskMonitor.DUMMY)
        finally:
            decompiler.dispose()
        if results.isTimedOut():
            raise ToolError("the decompiler ran out of time")
        if not results.decompileCompleted():
            raise ToolError(f"the decompiler gave up ({display(results.getErrorMessage())})")
        return results

    def _at(self, address: int) -> Any:
        return address_in(self._java, address)

    def _starting_at(self, place: Any) -> Function | None:
        return self.functions.get(self._symbols.homes.get(place, number(place)))

    def _sources(self, place: Any) -> Iterator[Any]:
        for reference in self._java.getReferenceManager().getReferencesTo(place):
            if is_in_memory(self._java, source := reference.getFromAddress()):
                block = self._java.getMemory().getBlock(source)
                if block is not None and not _BOOKKEEPING.fullmatch(block.getName()):
                    yield source

    def _instruction(self, found: Any) -> Instruction:
        jumps: list[int] = []
        accessed: list[int] = []
        taken: list[int] = []
        for reference in found.getReferencesFrom():
            to, kind = reference.getToAddress(), reference.getReferenceType()
            if to in self._symbols.homes or is_in_memory(self._java, to):
                accesses = kind.isRead() or kind.isWrite() or kind.isIndirect()
                places = accessed if accesses else jumps if kind.isFlow() else taken
                places.append(self._symbols.homes.get(to, number(to)))
        target = jumps[0] if len(set(jumps)) == 1 else None
        return Instruction(
            number(found.getAddress()),
            int(found.getLength()),
            str(found),
            _flow(found.getFlowType()),
            target,
            memory=next((at for at in accessed if at != target), None),
            constant=next((at for at in taken if at not in accessed), None),
        )


def _flow(kind: Any) -> Flow:
    if kind.isCall():
        return Flow.CALL
    if kind.isJump():
        return Flow.BRANCH if kind.isConditional() else Flow.JUMP
    return Flow.RETURN if kind.isTerminal() else Flow.NEXT
