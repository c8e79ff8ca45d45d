"""A Ghidra program's functions and names, as they stand between two edits."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Any

from ghidra.program.model.symbol import SymbolType

from nxrev_ghidra.full.memory import is_in_memory, number
from nxrev_ghidra.names import Namespace, display
from nxrev_ghidra.records import Function, MemoryMap

_TLS_CALLBACK = re.compile(r"tls_callback_\d+")


class Symbols:
    """Ghidra knows an import by several stubs and slots. Here it has one address, as in native."""

    def __init__(self, program: Any, image: MemoryMap) -> None:
        self._program = program
        self.java: dict[int, Any] = {}  # Ghidra's function, by our address for it
        self.homes: dict[Any, int] = {}  # each of Ghidra's addresses for an import: ours
        manager = program.getFunctionManager()
        for function in manager.getFunctions(True):
            start = function.getEntryPoint()
            if not is_in_memory(program, start):
                continue
            real = function.getThunkedFunction(True)
            if real is not None and real.isExternal():
                home = self.homes.setdefault(real.getEntryPoint(), number(start))
                self.homes[start], self.java[home] = home, real
            else:
                self.java[number(start)] = function
        for function in manager.getExternalFunctions():
            for reference in function.getSymbol().getReferences():
                slot = reference.getFromAddress()
                if reference.getReferenceType().isData() and is_in_memory(program, slot):
                    home = self.homes.setdefault(function.getEntryPoint(), number(slot))
                    self.homes[slot], self.java[home] = home, function
                    break
        roles, names = _roles(image), Namespace()
        self.functions = {
            at: _record(at, function, names, roles[at])
            for at, function in sorted(self.java.items())
        }

    @cached_property
    def addresses(self) -> dict[str, int]:
        found = {}
        for symbol in self._program.getSymbolTable().getAllSymbols(False):
            place = symbol.getAddress()
            if symbol.getSymbolType() == SymbolType.LABEL and is_in_memory(self._program, place):
                found[display(symbol.getName(True))] = self.homes.get(place, number(place))
        for at, function in self.functions.items():
            found |= dict.fromkeys(function.spellings, at)
        return found | {function.name: at for at, function in self.functions.items()}


def _record(at: int, function: Any, names: Namespace, roles: list[str]) -> Function:
    imported = bool(function.isExternal())
    name = function.getName(True)
    if imported:  # its outermost namespace is its library
        name = name.partition("::")[2]
    if _TLS_CALLBACK.fullmatch(name):
        roles = [*roles, "runs before main"]
    if imported:
        others = [function.getExternalLocation().getOriginalImportedName()]
    else:
        symbols = function.getProgram().getSymbolTable().getSymbols(function.getEntryPoint())
        others = [symbol.getName(True) for symbol in symbols]
    return Function(
        at,
        at + (1 if imported else int(function.getBody().getNumAddresses())),
        names.claim(name, at),
        imported=imported,
        returns=not function.hasNoReturn(),
        roles=tuple(roles),
        spellings=tuple(display(other) for other in others if other and other != name),
    )


def _roles(image: MemoryMap) -> dict[int | None, list[str]]:
    roles: dict[int | None, list[str]] = defaultdict(list, {image.entry: ["entry point"]})
    for table, addresses in image.hooks.items():
        when = "at exit" if table == "fini_array" else "before main"
        for index, address in enumerate(addresses):
            roles[address].append(f".{table}[{index}], runs {when}")
    return roles
