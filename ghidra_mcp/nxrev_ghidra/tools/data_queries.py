"""The tools that read memory: its layout, strings, bytes and references."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import MemoryMap
from nxrev_ghidra.tools import listing
from nxrev_ghidra.tools.calls import CallContext, Count, Offset, Place, Query, Text
from nxrev_ghidra.tools.lookup import find_address, find_function
from nxrev_ghidra.tools.paging import MAX_BYTES as MAX_PAGE_BYTES
from nxrev_ghidra.tools.paging import page

MAX_BYTES = 8192
MAX_MATCHES = 10_000
_MAX_PATTERN = 256
_PATTERN_BYTE = re.compile(r"(?:0x|\\x)?([0-9a-f]{2})|\?\??|\.\.")


class ListSegments(Query):
    """List the memory layout: segments and sections."""

    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        image = call.program.image
        lines = [
            *map(listing.segment_line, image.segments),
            *(listing.section_line(section) for section in image.sections if section.size),
        ]
        return page(lines, str, "segments and sections", self.offset, self.limit)


class ListImports(Query):
    """List imported functions."""

    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        imports = [function for function in call.program.functions.values() if function.imported]
        render = partial(listing.import_line, call.program)
        return page(imports, render, "imports", self.offset, self.limit)


class ListStrings(Query):
    """List strings and what uses them; filter is a substring, in any case."""

    offset: Offset = 0
    limit: Count = 2000
    filter: Text = ""

    def answer(self, call: CallContext) -> str:
        wanted, strings = self.filter.lower(), call.program.strings
        found = [at for at in strings if wanted in strings[at].decode(errors="replace").lower()]
        render = partial(listing.string_line, call.program)
        return page(found, render, "strings", self.offset, self.limit)


class GetXrefsTo(Query):
    """List the instructions and pointers that refer to an address."""

    address: Place
    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        address = find_address(call.program, self.address)
        return _references(call.program, address, self.offset, self.limit)


class GetFunctionXrefs(Query):
    """List the calls of, and pointers to, a function."""

    name: Place
    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        function = find_function(call.program, self.name)
        return _references(call.program, function.address, self.offset, self.limit)


class GetBytes(Query):
    """Hex dump of memory before the program starts, up to 8192 bytes."""

    address: Place
    size: Count = 16

    def answer(self, call: CallContext) -> str:
        image = call.program.image
        address = find_address(call.program, self.address)
        content = image.read(address, min(self.size, MAX_BYTES))
        if not content:
            raise ToolError(listing.no_bytes(address))
        text, end = listing.hex_dump(address, content), address + len(content)
        notes = listing.pointer_lines(call.program, range(address, end))
        if sum(len(line.encode()) + 1 for line in (text, *notes)) < MAX_PAGE_BYTES:
            text = "\n".join([text, *notes])
        if len(content) == self.size:
            return text
        if image.segment_at(end):
            rest = self.size - len(content)
            return f"{text}\n[{rest} more bytes: repeat with address={end:#x}, size={rest}]"
        return f"{text}\n[nothing is mapped at {end:08x}]"


class SearchBytes(Query):
    """Find hex bytes in memory, such as "48 8b ?? 10"."""

    pattern: Text
    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        matches = _matches(call.program.image, _byte_pattern(self.pattern))
        found = list(islice(matches, MAX_MATCHES + 1))
        render = partial(listing.match_line, call.program)
        text = page(found[:MAX_MATCHES], render, "matches", self.offset, self.limit)
        if len(found) > MAX_MATCHES:
            return f"The search stopped at {MAX_MATCHES} matches: use a longer pattern.\n{text}"
        return text


def _references(program: Program, address: int, offset: int, limit: int) -> str:
    render = partial(listing.reference_line, program)
    return page(sorted(program.references_to(address)), render, "direct references", offset, limit)


def _byte_pattern(text: str) -> re.Pattern[bytes]:
    text = text.lower()
    pieces = _PATTERN_BYTE.findall(text)
    if _PATTERN_BYTE.sub("", text).strip(" ,\t\r\n") or not any(pieces):
        raise ToolError('Give pairs of hex digits, with ?? for any byte, such as "48 8b ?? 10".')
    if len(pieces) > _MAX_PATTERN:
        raise ToolError(f"A pattern can have {_MAX_PATTERN} bytes at most.")
    source = "".join(rf"\x{piece}" if piece else "." for piece in pieces)
    return re.compile(source.encode(), re.DOTALL)


def _matches(image: MemoryMap, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, bytes]]:
    for segment in image.segments:
        position = 0
        while match := pattern.search(segment.data, position):
            yield segment.start + match.start(), bytes(match[0])
            position = match.start() + 1  # matches may overlap
