"""The tools that read functions."""

from fnmatch import fnmatchcase
from functools import partial
from itertools import islice

from pydantic import Field

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import Flow, Instruction
from nxrev_ghidra.tools import listing, paging
from nxrev_ghidra.tools.calls import CallContext, Count, Offset, Place, Query, Text
from nxrev_ghidra.tools.lookup import find_address, find_end, find_function
from nxrev_ghidra.tools.paging import page


class ListFunctions(Query):
    """List a binary's own functions."""

    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        own = [function for function in call.program.functions.values() if not function.imported]
        text = page(own, listing.function_line, "functions", self.offset, self.limit)
        return text if self.offset else f"{listing.summary(call.program, call.file_name)}\n{text}"


class SearchFunctionsByName(Query):
    """Find functions by part of their name, in any case; * is a wildcard."""

    query: Text
    offset: Offset = 0
    limit: Count = 100

    def answer(self, call: CallContext) -> str:
        pattern = f"*{self.query.lower().replace('[', '[[]')}*"
        found = [
            function
            for function in call.program.functions.values()
            if any(fnmatchcase(n.lower(), pattern) for n in (function.name, *function.spellings))
        ]
        return page(found, listing.function_line, "functions", self.offset, self.limit)


class DecompileFunction(Query):
    """Decompile a function to C. Give its name, or any address inside it."""

    address: Place = ""
    name: Text = ""
    offset: Offset = 0

    def answer(self, call: CallContext) -> str:
        if not (self.address or self.name):
            raise ToolError('Give name or address, such as name="main".')
        function = find_function(call.program, self.address or self.name)
        if function.imported:
            return listing.no_code(function)
        text = call.decompile(function)
        notes = listing.literal_addresses(call.program, function, text)
        lines = page([*text.splitlines(), *notes], str, "lines", self.offset)
        return f"// {listing.function_line(function)}\n{lines}"


class DisassembleFunction(Query):
    """Disassemble the function at or around an address."""

    address: Place
    offset: Offset = 0

    def answer(self, call: CallContext) -> str:
        function = find_function(call.program, self.address)
        if function.imported:
            return listing.no_code(function)
        own = range(function.address + 1, function.end)
        render = partial(listing.instruction_line, call.program, own)
        lines = page(call.program.body(function), render, "instructions", self.offset)
        return f"; {listing.function_line(function)}\n{lines}"


class DisassembleRange(Query):
    """Disassemble from any address, also in data or inside an instruction."""

    start_address: Place
    end_address: Place = ""
    length: Offset = Field(0, description="Bytes")
    limit: Count = 200

    def answer(self, call: CallContext) -> str:
        program, image = call.program, call.program.image
        start = find_address(program, self.start_address)
        if (segment := image.segment_at(start)) is None:
            raise ToolError(listing.no_bytes(start))
        stop = start + self.length if self.length else segment.end
        if self.end_address:
            stop = find_end(program, self.end_address, start) + 1
        stop = min(stop, segment.end)
        decoded = program.decode(start, stop)
        found = list(islice(decoded, min(self.limit, paging.MAX_LINES) + 1))
        lines = paging.fitting(found[: self.limit], partial(_marked_line, program))
        if len(lines) < len(found):
            rest = f"start_address={found[len(lines)].address:#x}"
            rest += f", end_address={stop - 1:#x}" * (stop < segment.end)
            lines.append(f"[more instructions: repeat with {rest}]")
        return "\n".join(lines) or "No instructions."


class GetCallee(Query):
    """List the functions that the function at an address calls."""

    address: Place
    offset: Offset = 0

    def answer(self, call: CallContext) -> str:
        program = call.program
        function = find_function(program, self.address)
        if function.imported:
            return listing.no_code(function)
        lines = []
        for instruction in program.body(function):
            callee = program.callee(instruction)
            if callee and (instruction.flow is Flow.CALL or callee.address != function.address):
                lines.append(listing.function_line(callee))
            # A call to the next instruction only reads the program counter.
            elif instruction.flow is Flow.CALL and instruction.target != instruction.end:
                lines.append(f"unresolved at {instruction.address:08x}: {instruction.text}")
        return page(list(dict.fromkeys(lines)), str, "callees", self.offset)


def _marked_line(program: Program, instruction: Instruction) -> str:
    line = listing.instruction_line(program, range(0), instruction)
    function = program.functions.get(instruction.address)
    return f"; {function.name}\n{line}" if function else line
