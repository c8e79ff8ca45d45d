"""Whether memory that starts out read-only stays as it is in the file."""

import re
from functools import cached_property

from nxrev_ghidra.native.analysis import libc
from nxrev_ghidra.native.analysis.data_flow import DataFlow
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.records import Function

_UNPROTECTS = re.compile(r"_*(pkey_)?mprotect|VirtualProtect(Ex)?|(Nt|Zw)ProtectVirtualMemory")
# These can map other bytes in, write through /proc/self/mem, or reach a function that can.
_FURTHER_WAYS = re.compile(
    r"mmap(64)?|mremap|shmat|syscall|ptrace|dl(v?sym)|pwritev?(64)?2?|(l|f)seeko?(64)?"
    r"|process_vm_writev|GetProcAddress|WriteProcessMemory|(Nt|Zw)WriteVirtualMemory"
)


class Protection:
    def __init__(self, program: Analysis, flow: DataFlow) -> None:
        self._program, self._flow = program, flow

    @cached_property
    def holds(self) -> bool:
        """True only if the program has no means at all to change what is read-only."""
        program = self._program
        names = program.image.import_slots.values()
        if program.go or any(_UNPROTECTS.fullmatch(n) or _FURTHER_WAYS.fullmatch(n) for n in names):
            return False
        return not program.kernel_calls

    def stores_into(self, span: range) -> list[int]:
        """The instructions that write there by address. Go's code is too much to search."""
        program = self._program
        if program.go:
            return []
        named = span if len(span) < len(program.references) else program.references
        users = (user for at in named if at in span for user in program.users_of(at))
        found = filter(None, map(program.code.get, users))
        return [
            i.address for i in found if (i.memory or 0) in span and self._flow.effects(i).stores
        ]

    @cached_property
    def unprotected(self) -> dict[int, Function]:
        """Each address that is named by a function which changes the protection of memory."""
        program = self._program
        if program.go:
            return {}
        image, calls = program.image, []
        for function in program.functions.values():
            if _UNPROTECTS.fullmatch(function.name):
                calls += program.calls_of(function)
        for call in program.kernel_calls:
            entry = image.processor.kernel_entry(image.platform, call.text)
            number = self._flow.system_call_number(call, entry) if entry and entry.kernel else None
            known = entry and number and libc.system_calls(entry.kernel).get(number)
            if known and _UNPROTECTS.fullmatch(known.name):
                wrapper = program.function_at(call.address)
                is_wrapper = wrapper and not any(i.constant for i in program.body(wrapper))
                calls += program.calls_of(wrapper) if wrapper and is_wrapper else [call]
        holders = filter(None, (program.function_at(call.address) for call in calls))
        return {i.constant: f for f in holders for i in program.body(f) if i.constant is not None}
