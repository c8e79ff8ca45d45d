"""A Ghidra program's memory as our record, and its addresses as numbers."""

import re
from typing import Any

from ghidra.app.util.opinion import ElfLoader
from jpype import JArray, JByte

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.records import MemoryMap, Platform, Section, Segment, permissions

_WORD = 1 << 64
_HOOK_TABLES = ("preinit_array", "init_array", "fini_array")
_MAX_HOOKS = 1 << 14
_MAX_STORED = 256 << 20
# Blocks that Ghidra makes up: those with no bytes of the file, and those that are no section.
_INVENTED = ("EXTERNAL", "tdb")
_NO_SECTION = re.compile(r"segment_[\d.]+|unallocated_\d+|_elf\w+|Headers|ram|__TEXT|__LINKEDIT")


def number(address: Any) -> int:
    return int(address.getOffset()) % _WORD


def address_in(program: Any, at: int) -> Any:
    """None if the processor has no such address."""
    space = program.getAddressFactory().getDefaultAddressSpace()
    if not 0 <= at <= number(space.getMaxAddress()):
        return None
    return space.getAddress(at - _WORD * (at >= _WORD // 2))


def is_in_memory(program: Any, address: Any) -> bool:
    """Not in a register, on the stack, in a library or in a section that is not loaded."""
    return bool(address.getAddressSpace() == program.getAddressFactory().getDefaultAddressSpace())


def memory_map(program: Any) -> MemoryMap:
    language, compiler = program.getLanguage(), program.getCompilerSpec().getCompilerSpecID()
    processor, name = str(language.getProcessor()), f"{language.getLanguageID()}:{compiler}"
    blocks = [b for b in program.getMemory().getBlocks() if _is_from_file(program, b)]
    image = MemoryMap(
        Platform(processor, name, int(program.getDefaultPointerSize())),
        _segments([block for block in blocks if is_in_memory(program, block.getStart())]),
        format=f"{program.getExecutableFormat()} for {name}",
        sections=[_section(program, b) for b in blocks if not _NO_SECTION.fullmatch(b.getName())],
    )
    image.code = [image.stored(s.start, s.size) for s in image.segments if s.executable]
    if (linked_at := ElfLoader.getElfOriginalImageBase(program)) is not None:
        image.shift = number(program.getImageBase()) - int(linked_at) % _WORD
    for name in ("entry", "_start"):
        for symbol in program.getSymbolTable().getGlobalSymbols(name):
            if symbol.isExternalEntryPoint() and image.entry is None:
                image.entry = number(symbol.getAddress())
    for relocation in program.getRelocationTable().getRelocations():
        place = number(relocation.getAddress())
        if image.segment_at(held := image.read_pointer(place)):
            image.pointers[place] = held
    image.hooks = {table: _pointers_in(image, f".{table}") for table in _HOOK_TABLES}
    libraries = program.getExternalManager().getExternalLibraryNames()
    image.libraries = [library for library in libraries if library != "<EXTERNAL>"]
    return image


def _is_from_file(program: Any, block: Any) -> bool:
    is_registers = block.isLoaded() and not is_in_memory(program, block.getStart())
    return block.getName() not in _INVENTED and not is_registers


def _segments(blocks: list[Any]) -> list[Segment]:
    """Ghidra has a block for each section. Those that touch are joined, so reads cross them."""
    if not blocks:
        raise Unsupported("it has no loadable segment")
    if sum(block.getSize() for block in blocks if block.isInitialized()) > _MAX_STORED:
        raise Unsupported(f"it fills more than {_MAX_STORED >> 20} MiB of memory")
    segments: list[Segment] = []
    for block in blocks:
        start, size = number(block.getStart()), int(block.getSize())
        content = JArray(JByte)(size if block.isInitialized() else 0)
        if len(content):
            block.getBytes(block.getStart(), content)
        data, access = bytearray(content), (bool(block.isWrite()), bool(block.isExecute()))
        last = segments[-1] if segments else None
        if (
            last
            and last.start + len(last.data) == start
            and last.permissions == permissions(*access)
        ):
            segments[-1] = Segment(last.start, last.size + size, last.data + data, *access)
        else:
            segments.append(Segment(start, size, data, *access))
    return segments


def _section(program: Any, block: Any) -> Section:
    name, size = block.getName(), int(block.getSize())
    offset = max(0, int(block.getSourceInfos()[0].getFileBytesOffset()))
    if not is_in_memory(program, block.getStart()):
        return Section(name, None, size, "---", offset)
    access = permissions(block.isWrite(), block.isExecute())
    return Section(name, number(block.getStart()), size, access, offset)


def _pointers_in(image: MemoryMap, name: str) -> list[int]:
    step = image.platform.pointer_size
    return [
        image.read_pointer(place)
        for section in image.sections
        if section.name == name and section.start is not None
        for place in range(section.start, section.start + section.size, step)[:_MAX_HOOKS]
    ]
