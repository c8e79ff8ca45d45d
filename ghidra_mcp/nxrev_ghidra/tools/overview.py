"""What a person looks at first, for every file."""

import re
import time
from collections.abc import Iterator
from itertools import chain

from nxrev_ghidra.errors import DecompilerFailure, Unsupported
from nxrev_ghidra.names import display
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import MemoryMap
from nxrev_ghidra.tools import listing
from nxrev_ghidra.tools.calls import Offset, TargetTool
from nxrev_ghidra.tools.paging import page
from nxrev_ghidra.tools.workspace import TargetFile, Workspace

# What compilers and linkers emit unasked, for C, C++, Go and Rust.
_USUAL_SECTION = re.compile(
    r"\.(text|init|fini|i?plt(\.got|\.sec)?|got(\.plt)?|rodata(\.(cst|str)[\d.]+)?|t?data|t?bss"
    r"|data\.rel\.ro|(preinit|init|fini)_array|[cd]tors|jcr|eh_frame(_hdr)?|sframe|interp|dynamic"
    r"|dyn(sym|str)|(sh)?strtab|symtab|comment|hash|rel[ar]?(\.[\w.]+)?|note\.[\w.-]+|tm_clone_table"
    r"|gnu[._][\w.]+|gcc_except_table|z?debug_\w+|relro_padding|stapsdt\.base"
    r"|go(pclntab|symtab|\.\w+)|typelink|itablink|noptr(data|bss)"
    r"|s(ro)?data|sbss|(ARM|MIPS|riscv)\.\w+|reginfo"
    r"|[rpxie]data|rsrc|reloc|tls|CRT|00cfg|buildid)|__libc_\w+|/\d+"
    r"|__(text|stubs|stub_helper|cstring|const|unwind_info|eh_frame|got|\w+_symbol_ptr|data|bss)|"
)


class Overview(TargetTool):
    """Start here. For every file: format, entry, main, constructors, imports, unusual sections.
    In all these tools, target picks a file (optional with one binary), and an address is hex
    (Ghidra's or objdump's) or a name."""

    offset: Offset = 0

    def run(self, workspace: Workspace, deadline: float) -> str:
        targets = [workspace.choose(self.target)] if self.target else workspace.targets
        return page(targets, lambda target: describe(target, deadline), "files", self.offset)


def describe(target: TargetFile, deadline: float) -> str:
    unfinished = f"{target.name}: not analysed yet. Call overview again with this target."
    if target.is_binary and time.monotonic() >= deadline:
        return unfinished
    try:
        program = target.program(deadline)
    except Unsupported as reason:
        return target.referral(reason)
    except DecompilerFailure:
        return unfinished
    lines = [f"  {title}: {listing.joined(items)}" for title, items in _facts(program) if items]
    return "\n".join([f"{target.name}: {program.image.format}, {target.size} bytes", *lines])


def _facts(program: Program) -> Iterator[tuple[str, list[str]]]:
    image, functions = program.image, program.functions.values()
    own = [function for function in functions if not function.imported]
    named = sum(not function.name.startswith("FUN_") for function in own)

    def at(address: int | None) -> str:
        function = None if address is None else program.functions.get(address)
        return listing.function_line(function) if function else "none found"

    yield "Addresses", [listing.address_rule(image)]
    yield "Go", [f"{program.go_version} or later"] if program.go_version else []
    yield "Functions", [str(len(own)), f"{named} with names"]
    yield "Entry", [at(image.entry)]
    yield "Main", [at(program.main)]
    hooks = [f for f in own if f.roles and f.address not in (image.entry, program.main)]
    order = {address: rank for rank, address in enumerate(chain(*image.hooks.values()))}
    hooks.sort(key=lambda function: order.get(function.address, len(order)))
    yield "Constructors and destructors", [listing.function_line(function) for function in hooks]
    yield "Libraries", [display(library) for library in image.libraries]
    yield "Imports", [function.name for function in functions if function.imported] or ["none"]
    yield "Unusual", list(_oddities(image))


def _oddities(image: MemoryMap) -> Iterator[str]:
    if not image.sections:
        yield "no section table"
    for segment in image.segments:
        if segment.permissions == "rwx":
            yield listing.segment_line(segment)
    for section in image.sections:
        if section.permissions == "rwx" or not _USUAL_SECTION.fullmatch(section.name):
            yield listing.section_line(section)
