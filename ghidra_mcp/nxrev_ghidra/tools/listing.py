"""One line of text for each thing that the tools show."""

import re
from collections.abc import Sequence

from nxrev_ghidra import literals
from nxrev_ghidra.names import display
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import Function, Instruction, MemoryMap, Section, Segment

_MAX_STRING = 1000
_MAX_QUOTE = 80
_MAX_USERS = 3
_MAX_POINTERS = 64
_MAX_LISTED = 2500  # characters in a summary line
_ROW = 16


def summary(program: Program, name: str) -> str:
    """What to read first, so that it shows even where it falls on a later page."""
    first = [f for f in program.functions.values() if f.roles or f.address == program.main]
    starts = joined([f"{function.name} {function.address:08x}" for function in first])
    text = f"{name}: addresses are {address_rule(program.image)}."
    return f"{text}\nStart at: {starts}" if starts else text


def joined(items: Sequence[str]) -> str:
    """As many as fit on a line."""
    size = 0
    for count, item in enumerate(items):
        size += len(item.encode(errors="replace")) + 2
        if count and size > _MAX_LISTED:
            return f"{', '.join(items[:count])} and {len(items) - count} more"
    return ", ".join(items)


def address_rule(image: MemoryMap) -> str:
    if not image.shift:
        return "the same as objdump's"
    rule = f"objdump's + {image.shift:#x}"
    if image.end > 2 * image.shift:  # the two ranges overlap
        return f"{rule} (add that yourself to objdump's from {image.shift:#x} up)"
    return rule


def function_line(function: Function) -> str:
    notes = [*function.roles, *["no return"] * (not function.returns)]
    size = "import" if function.imported else f"{function.end - function.address} bytes"
    line = f"{function.address:08x} {function.name} ({size})"
    return f"{line} [{'; '.join(notes)}]" if notes else line


def import_line(program: Program, function: Function) -> str:
    line = f"{function.address:08x} {function.name}"
    library = program.image.import_libraries.get(function.name)
    return f"{line} from {display(library)}" if library else line


def segment_line(segment: Segment) -> str:
    return f"segment {segment.start:08x} {segment.permissions} ({segment.size} bytes)"


def section_line(section: Section) -> str:
    place = "not loaded" if section.start is None else f"{section.start:08x} {section.permissions}"
    stored = f"{section.size} bytes; file offset {section.file_offset:#x}"
    return f"{display(section.name)} {place} ({stored})"


def match_line(program: Program, match: tuple[int, bytes]) -> str:
    address, content = match
    return f"{address:08x} {program.label(address)}".rstrip() + f": {content.hex(' ')}"


def no_code(function: Function) -> str:
    return f"{function.name} is linked at load time and has no code here. Try get_xrefs_to."


def no_bytes(address: int) -> str:
    return f"{address:08x} stands for an import, which has no bytes in this file."


def literal_addresses(program: Program, function: Function, code: str) -> list[str]:
    """Where the function's strings are, if it indexes one: it may really read the data nearby."""
    if not re.search(r'"(\[| [+-] )', code):
        return []
    used = sorted(program.strings_in(function).items())
    return [f"// {at:08x} is {_quote(text, _MAX_QUOTE)}" for at, text in used]


def instruction_line(program: Program, own: range, instruction: Instruction) -> str:
    """References into `own` get no note."""
    notes = [_describe(program, at) for at in instruction.references if at not in own]
    line = f"{instruction.address:08x} {instruction.text}"
    return f"{line} ; {', '.join(filter(None, notes))}" if any(notes) else line


def string_line(program: Program, address: int) -> str:
    line = f"{address:08x} {_quote(program.strings[address], _MAX_STRING)}"
    symbols = (program.symbol_at(source) for source in program.users_of(address))
    users = list(dict.fromkeys(symbol.name for symbol in symbols if symbol))
    more = ", ..." * (len(users) > _MAX_USERS)
    return f"{line} <- {', '.join(users[:_MAX_USERS])}{more}" if users else line


def reference_line(program: Program, source: int) -> str:
    instruction = None if source in program.image.pointers else program.instruction_at(source)
    if instruction is None:
        what = f"pointer to {program.image.read_pointer(source):#x}"
    else:
        what = instruction.text
    label = program.label(source)
    return f"{source:08x} {label}: {what}" if label else f"{source:08x}: {what}"


def hex_dump(address: int, content: bytes) -> str:
    lines = []
    for offset in range(0, len(content), _ROW):
        row = content[offset : offset + _ROW]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{address + offset:08x}  {row.hex(' ')}  |{text}|")
    return "\n".join(lines)


def pointer_lines(program: Program, span: range) -> list[str]:
    """What the first relocated pointers in a dump lead to: each would cost another call."""
    image, lines = program.image, []
    for place in [at for at in span if at in image.pointers][:_MAX_POINTERS]:
        address = image.pointers[place]
        text, terminated, _ = image.read(address, _MAX_QUOTE).partition(b"\0")
        if function := program.functions.get(address):
            note = function.name
        elif terminated and re.fullmatch(rb"[\t\n -~]+", text) and not image.code_at(address):
            note = literals.literal(text)
        else:
            continue
        lines.append(f"; {place:08x} points to {address:08x} {note}")
    return lines


def _describe(program: Program, address: int) -> str:
    if address in program.strings:
        return _quote(program.strings[address], _MAX_QUOTE)
    label = program.label(address)
    return "" if label == f"DAT_{address:08x}" else label


def _quote(text: bytes, limit: int) -> str:
    return literals.literal(text, limit) + f"... ({len(text)} bytes)" * (len(text) > limit)
