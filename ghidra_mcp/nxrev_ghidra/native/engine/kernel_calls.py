"""Teach the decompiler system calls, which its specifications leave without arguments or result.

Each becomes a call of a function of its own, at the instruction's address. Its first parameter is
the number, and the number says how many follow.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from nxrev_ghidra.native.analysis import libc
from nxrev_ghidra.native.analysis.data_flow import DataFlow
from nxrev_ghidra.native.conventions import KernelEntry
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.engine.raw_code import ShownCall
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Instruction

_BELOW_LOCALS = 0x200  # a function that calls nothing keeps its locals below the stack pointer
_AWAY = 1 << 30


class KernelCalls:
    def __init__(self, image: LoadedImage, flow: DataFlow, subject: int) -> None:
        self._image, self._flow, self._subject = image, flow, subject
        self._used: set[str] = set()
        self._entries: dict[int, KernelEntry] = {}
        self._ends: dict[int, int] = {}
        self._numbers: dict[int, int | None] = {}

    def add(self, body: Iterable[Instruction]) -> None:
        for i in body:
            if entry := self._image.processor.kernel_entry(self._image.platform, i.text):
                self._entries[i.address], self._ends[i.address] = entry, i.end
                self._used |= {*map(_whole, self._flow.read_after(i, frozenset(entry.kept)))}
                self._numbers[i.address] = self._flow.system_call_number(i, entry)

    @property
    def places(self) -> dict[int, int]:
        """Each instruction's address: its function's. The subject's own address is taken."""
        return {at: at + _AWAY * (self._subject in self._entries) for at in self._entries}

    @property
    def after_exits(self) -> set[int]:
        """The decompiler follows the code there before it learns that the call does not return."""
        known = ((end, self._known(at)) for at, end in self._ends.items())
        return {end for end, call in known if call and not call.returns}

    def learn_from(self, calls: Mapping[int, ShownCall]) -> bool:
        before = list(map(self._known, self._entries))
        for at in self._entries.keys() & calls.keys():
            self._numbers[at] = next(iter(calls[at].arguments), None)
        return list(map(self._known, self._entries)) != before

    def declarations(self) -> Iterator[str]:
        if not self._entries:
            return
        yield self._fixup(max(self._entries.values(), key=lambda entry: len(entry.kept)))
        for at, place in sorted(self.places.items()):
            entry, known = self._entries[at], self._known(at)
            arguments = entry.arguments[: known.arguments] if known else entry.arguments
            yield f"map function {place:#x} {alias(place)} nocode"
            for index, register in enumerate((entry.number, *arguments)):
                yield f"map param {index} %{register} xunknown{entry.size} param_{index + 1}"
            yield f"map return %{entry.result} int{entry.size} result"
            if known and not known.returns:
                yield f"option noreturn {alias(place)}"

    def named(self, text: str) -> str:
        """The C with each call's name beside its number."""
        for at, place in self.places.items():
            known = self._known(at)
            note = f" /* {known.name} */" if known else ""
            text = re.sub(rf"{alias(place)}(\s*\([^,)]*)", rf"syscall\1{note}", text)
        return text

    def _known(self, address: int) -> libc.SystemCall | None:
        kernel, number = self._entries[address].kernel, self._numbers[address]
        return libc.system_calls(kernel).get(number) if kernel and number is not None else None

    def _fixup(self, entry: KernelEntry) -> str:
        platform, stack = self._image.platform, self._flow.convention.stack_pointer
        popped = platform.pointer_size if platform.processor == "x86" else 0
        call = "call inst_start;"
        if self._subject in self._entries:
            call = f"local away:{platform.pointer_size} = inst_start + {_AWAY}; call [away];"
        # A register that is put back looks like a result, so only those that are read again are.
        kept = {name: size for name, size in entry.kept.items() if _whole(name) in self._used}
        steps = [
            *(f"local old{name}:{size} = {name};" for name, size in kept.items()),
            f"{stack} = {stack} - {_BELOW_LOCALS}; {call}",
            f"{stack} = {stack} + {_BELOW_LOCALS - popped};",
            *(f"{name} = old{name};" for name in kept),
        ]
        return f"fixup callother {entry.operation} {{ {' '.join(steps)} }}"


def _whole(register: str) -> str:
    return register.partition("_")[0]  # XMM0 for XMM0_Qa
