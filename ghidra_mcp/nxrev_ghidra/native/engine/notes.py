"""Comments that say what the C does not show, or shows only as it is in the file."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from nxrev_ghidra.literals import literal
from nxrev_ghidra.native.analysis import exceptions, golang
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.engine.scope import FunctionScope
from nxrev_ghidra.native.image import disjoint
from nxrev_ghidra.records import Flow, Instruction

_MAX_LISTED = 12
_MAX_VALUES = 40
_SAMPLE = 80  # bytes of a string
_CLEAN_UP = "Code that only runs while an exception passes, and is not shown"
_FILLING = (Flow.PADDING, Flow.TRAP, Flow.RETURN, Flow.JUMP)


def unreached(scope: FunctionScope, blocks: Sequence[range]) -> Iterator[str]:
    """`blocks` hold the start of each instruction that the decompiler followed."""
    spans = disjoint(blocks)
    starts = [span.start for span in spans]
    growth = golang.stack_growth(scope.go, scope.body) if scope.go else set()

    def is_reached(instruction: Instruction) -> bool:
        # By any of its bytes: a jump into the middle of one puts the listing out of step.
        index = bisect_right(starts, instruction.end - 1)
        return bool(index and instruction.address < spans[index - 1].stop)

    def is_work(i: Instruction) -> bool:
        is_filling = i.flow in _FILLING or i.text.startswith(("endbr", "bti"))
        return not is_filling and any(scope.image.read(i.address, i.size))

    gaps = []
    for reached, group in groupby(scope.body, lambda i: i.address in growth or is_reached(i)):
        run = list(group)
        if not reached and any(map(is_work, run)):
            gaps.append(range(run[0].address, run[-1].end))
    if gaps:
        size = scope.subject.end - scope.subject.address
        places = _listed([f"{gap.start:08x}-{gap.stop - 1:08x}" for gap in gaps])
        yield (
            f"Not shown: {sum(map(len, gaps))} of this function's {size} bytes, which no path from "
            f"its start was found to reach: {places}. Use disassemble_range, or create_function."
        )


def exception_handlers(
    scope: FunctionScope, handlers: Mapping[int, bool], shown: Sequence[int]
) -> Iterator[str]:
    table = scope.image.handler_tables.get(scope.subject.address)
    if table and not handlers and not exceptions.is_gnu_table(scope.image, table):
        yield f"It may have exception handlers, which are not shown: their table is at {table:08x}."
    hidden = [at for at, catches in handlers.items() if catches and at not in shown]
    for addresses, text in (
        (shown, "Exception handlers, whose C follows this function's"),
        (hidden, "Exception handlers that are not shown (use create_function)"),
        ([at for at, catches in handlers.items() if not catches], _CLEAN_UP),
    ):
        if addresses:
            yield f"{text}: {_listed([f'{at:08x}' for at in addresses])}."


def changed_code(scope: FunctionScope) -> Iterator[str]:
    """What the program may change, of the code that is shown and the slots of its callees."""
    program, subject, protection = scope.program, scope.subject, scope.protection
    own = range(subject.address, subject.end)
    if stores := protection.stores_into(own):
        yield f"This is the code in the file. It is written to at {_labels(scope, stores)}."
    elif writers := {
        f.name for at, f in protection.unprotected.items() if at in own and f != subject
    }:
        names = _listed(sorted(writers))
        yield f"This is the code in the file. {names} makes memory writable, and has its address."
    for slot in sorted(program.image.constant_slots):
        callee = scope.functions.get(program.image.read_pointer(slot))
        if (
            callee
            and callee != subject
            and (stores := protection.stores_into(range(slot, slot + 1)))
        ):
            place = _labels(scope, stores)
            yield f"Calls of {callee.name} may go elsewhere: its slot is written at {place}."


def guessed_arguments(scope: FunctionScope, code: str) -> Iterator[str]:
    unknown = [
        function.name
        for at, function in sorted(scope.functions.items())
        if function.imported
        and not (function.prototype or function.spellings)
        and f"{alias(at)}(" in code
    ]
    unknown += ["a call through a pointer"] * bool(re.search(r"\)\(\s*\)", code))
    if unknown:
        yield f"No prototype is known for {_listed(unknown)}: arguments may be missing."
    if scope.unknown_formats:
        names = _listed(sorted(scope.unknown_formats))
        yield f"A format of {names} is no literal: arguments may be missing."


def initial_values(scope: FunctionScope) -> Iterator[str]:
    """The file's value of what is read from read-only memory, where it is not put into the C."""
    image, protection = scope.program.image, scope.protection
    folded = list(scope.constant_memory())
    loads = {
        i.memory: i
        for i in scope.instructions
        if i.memory is not None and i.memory not in image.constant_slots
    }
    lines = []
    for at, load in sorted(loads.items()):
        segment = image.segment_at(at)
        if segment and not segment.writable and not any(at in span for span in folded):
            stores = protection.stores_into(range(at, at + load.width))
            written = f"; it is written at {_labels(scope, stores)}" if stores else ""
            lines.append(f"{_name(scope, at)} is {_value(scope, at, load)} in the file{written}")
    yield from lines[:_MAX_VALUES]
    if len(lines) > _MAX_VALUES:
        yield f"For {len(lines) - _MAX_VALUES} more read-only values, use get_bytes."
    for at, variable in sorted(scope.variables.items()):
        segment, name = image.segment_at(at), _name(scope, at)
        if not segment or segment.writable or at in loads or protection.holds:
            continue
        value = literal(scope.data.strings[at], _SAMPLE) if variable.is_text else "as"
        if stores := protection.stores_into(range(at, variable.end)):
            yield f"{name} starts {value} in the file; it is written at {_labels(scope, stores)}"
        elif (writer := protection.unprotected.get(at)) and writer != scope.subject:
            shown = value if variable.is_text else name
            yield f"{shown} may change: {writer.name} makes memory writable, and has its address"


def lost_strings(scope: FunctionScope, blocks: Sequence[range], text: str) -> Iterator[str]:
    """The last safeguard: each string that reached code names, and that `text` lacks."""
    strings, lost = scope.data.strings, {}
    for i in scope.instructions:
        content = strings.get(i.constant or 0, b"")
        word = max(re.findall(rb"[A-Za-z0-9 ]+", content[:_SAMPLE]), key=len, default=b"").decode()
        is_lost = (
            len(word) > 2 and word[1:] not in text and _name(scope, i.constant or 0) not in text
        )
        if is_lost and any(i.address in block for block in blocks):
            lost[i.constant] = f"{literal(content, _SAMPLE)} at {i.address:08x}"
    if lost:
        yield f"Its code also names these strings: {_listed(list(lost.values()))}."


def go_strings(scope: FunctionScope) -> Iterator[str]:
    held = golang.headers(scope.image, sorted(scope.variables)) if scope.go else {}
    return (f"{_name(scope, at)} holds the string {literal(text)}" for at, text in held.items())


def _value(scope: FunctionScope, address: int, load: Instruction) -> str:
    content = scope.program.image.read(address, load.width).ljust(load.width, b"\0")
    if len(content) > 8 and re.fullmatch(rb"[ -~]+", content):
        return f"the text {literal(content)}"
    if len(content) > 8:
        return f"the bytes {content.hex(' ')}"
    number = f"{int.from_bytes(content, 'little'):#x}"
    writes = scope.flow.effects(load).writes | scope.flow.effects(load).reads.keys()
    is_float = load.text.startswith("f") or any(r.startswith(("XMM", "q")) for r in writes)
    if is_float and len(content) in (4, 8):
        (real,) = struct.unpack("<f" if len(content) == 4 else "<d", content)
        return f"{number} ({real:.9g})" if len(content) == 4 else f"{number} ({real!r})"
    return number


def _name(scope: FunctionScope, address: int) -> str:
    variable = scope.data.variable_at(address)
    if variable is None and scope.program.function_at(address):
        return f"The code at {scope.program.label(address)}"
    if variable is None:
        return scope.program.global_names.get(address, f"DAT_{address:08x}")
    name = scope.program.global_names.get(variable.address, variable.name)
    return f"{name}+{address - variable.address:#x}" if address > variable.address else name


def _labels(scope: FunctionScope, addresses: Sequence[int]) -> str:
    return _listed([scope.program.label(at) or f"{at:08x}" for at in addresses])


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(items[:_MAX_LISTED]) + more
