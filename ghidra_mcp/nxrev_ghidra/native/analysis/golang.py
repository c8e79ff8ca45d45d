"""What Go's toolchain leaves in a program: its function table, its strings and its idioms."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, takewhile

from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Flow, Instruction

MAIN = "main.main"
INITIALISER = re.compile(r"main\.init(\.\d+)?")
NO_RETURN = re.compile(
    r"runtime\.(gopanic|throw|fatal(throw|panic)?|exit|abort|Goexit|morestack(_noctxt|c)?"
    r"|(goP|p)anic(Index|Slice|Extend|Bounds)\w*"
    r"|panic(divide|overflow|shift|mem|memAddr|wrap|dottype[EI]|nildottype|makeslice\w+))"
    r"|os\.Exit|log\.(Fatal|Panic)(f|ln)?"
)

# The pclntab's first byte: the oldest release that writes this layout.
_LAYOUTS = {0xFA: "1.16", 0xF0: "1.18", 0xF1: "1.20"}
_HEADER = re.compile(rb"\xff\xff\xff\0\0[\x01\x02\x04][\x04\x08]")
_MAX_CANDIDATES = 16
_MAX_FUNCTIONS = 500_000
_MAX_NAME = 400
_MODULE_TEXT = 22  # the word of runtime.moduledata that says where the code starts
_FLAGS_AT, _ASSEMBLY = {"1.18": 29, "1.20": 33}, 4  # in a record, counted from the name's end
_MAX_STRING = 1 << 14
_LENGTH = re.compile(r"(?:mov [^,]+,|orr \w+, [xw]zr,) #?(0x[0-9a-f]+|\d+)")
_STORED_LENGTH = re.compile(r"mov [dq]word ptr \[\w+ \+ \w+\], (0x[0-9a-f]+|\d+)")
_LENGTH_REACH = 4
_PROLOGUE = 8
_X86_SPILL = re.compile(r"mov\w* (byte|[dq]?word) ptr \[rsp \+ \w+\], ([a-z][a-z0-9]+)")
_X86_WIDTHS = {"byte": 1, "word": 2, "dword": 4, "qword": 8}
_AARCH64_SPILL = re.compile(r"st[rp][bh]? ([xwds]\d+), (?:([xwds]\d+), )?\[sp, #\w+\]")
_AARCH64_TYPES = {"x": "xunknown8", "w": "xunknown4", "d": "float8", "s": "float4"}
_NOPS = {"x86": b"\x90", "AARCH64": bytes.fromhex("1f2003d5")}
# x86-64 helpers that keep nearly every register, and the specification's convention for each.
_HELPERS = [
    (r"gcWriteBarrier([A-Z]\w)?", "void gcwrite_buffered ", "(xunknown8 stored, void *slot)"),
    (r"gcWriteBarrier\d", "gcwrite_batch xunknown8 *", "(void)"),
    (r"duffzero", "void duffzero ", "(void *to)"),
    (r"duffcopy", "void duffcopy ", "(void *to, void *from)"),
]


@dataclass(frozen=True)
class GoTable:
    version: str  # the oldest release that it can be from
    names: dict[int, str]
    bounds: dict[int, int]
    records: dict[int, int]  # function: where its record goes on after the name
    span: range  # all of the Go code
    in_registers: bool  # arguments are, since 1.17 on x86-64 and 1.18 on AArch64


def find_table(image: LoadedImage) -> GoTable | None:
    """The pclntab. The runtime needs it, so stripping leaves it, though not always its section."""
    places = [
        segment.start + header.start() - 1
        for segment in image.segments
        for header in _HEADER.finditer(segment.data, 1)
        if segment.data[header.start() - 1] in _LAYOUTS
    ]
    return next(filter(None, (_read_table(image, at) for at in places[:_MAX_CANDIDATES])), None)


def _read_table(image: LoadedImage, header: int) -> GoTable | None:
    # Without a record, the table is that of another program, which this one carries as data.
    if (text := _module_text(image, header)) is None:
        return None
    size = image.platform.pointer_size
    version = _LAYOUTS[image.read_int(header, 1)]
    words = [image.read_pointer(header + 8 + size * index) for index in range(8)]
    if version == "1.16":
        text, width, name_table, table = 0, size, header + words[2], header + words[6]
    else:
        width, name_table, table = 4, header + words[3], header + words[7]
    count = words[0]
    if not 0 < count <= _MAX_FUNCTIONS:
        return None
    rows = struct.Struct(f"<{2 * count + 1}{'I' if width == 4 else 'Q'}")
    if len(content := image.read(table, rows.size)) < rows.size:
        return None
    fields = rows.unpack(content)
    names, bounds, records = {}, {}, {}
    for (start, end), record in zip(pairwise(fields[::2]), fields[1::2], strict=True):
        if end < start:
            return None
        if start < end and (region := image.code_at(text + start)):
            name = image.read(name_table + image.read_int(table + record + width, 4), _MAX_NAME)
            names[text + start] = name.partition(b"\0")[0].decode(errors="replace")
            records[text + start] = table + record + width + 4
            bounds[text + start] = min(text + end, region.stop)
    if not bounds:
        return None
    in_registers = size == 8 and (version != "1.16" or "runtime.spillArgs" in names.values())
    return GoTable(
        version, names, bounds, records, range(min(bounds), max(bounds.values())), in_registers
    )


def _module_text(image: LoadedImage, header: int) -> int | None:
    """Where the code starts, by the module's record, which begins with the table's address."""
    size = image.platform.pointer_size
    for segment in image.segments:
        records = re.finditer(re.escape(header.to_bytes(size, "little")), segment.data)
        for record in islice(records, _MAX_CANDIDATES):
            start = image.read_pointer(segment.start + record.start() + size * _MODULE_TEXT)
            if image.code_at(start):
                return start
    return None


def frame_arguments(image: LoadedImage, table: GoTable, function: int) -> int:
    """The bytes that its arguments and results take on the caller's stack."""
    record = table.records.get(function)
    return max(0, image.read_int(record, 4, signed=True)) if record else 0


def is_assembly(image: LoadedImage, table: GoTable, function: int) -> bool:
    """Assembly keeps to the stack, also where compiled code passes its arguments in registers."""
    record = table.records.get(function)
    flags = _FLAGS_AT.get(table.version)
    return bool(record and flags and image.read_int(record + flags, 1) & _ASSEMBLY)


def helper_prototype(image: LoadedImage, table: GoTable, name: str) -> tuple[str, str] | None:
    if (
        table.in_registers
        and image.platform.processor == "x86"
        and ("gcW" in name or "duff" in name)
    ):
        for pattern, result, parameters in _HELPERS:
            if re.fullmatch(pattern, name.removeprefix("runtime.")):
                return result, parameters
    return None


def options(image: LoadedImage, table: GoTable) -> Iterator[str]:
    """Console commands for Go's conventions."""
    if not table.in_registers:
        yield "option defaultprototype abi0"
    elif image.platform.processor == "x86":  # compiled code keeps this register at zero
        yield from (f"set track XMM15_Q{half} 0" for half in "ab")
    if image.platform.processor == "AARCH64":  # the specification has calls pop 8 bytes, as on x86
        yield "option extrapop 0"


def view(image: LoadedImage, table: GoTable, body: Sequence[Instruction]) -> LoadedImage:
    """The image to decompile `body` in: with Go's conventions, and without its stack check."""
    segments = list(image.segments)
    nop = _NOPS[image.platform.processor]
    for check in _stack_checks(table, body):
        for index, segment in enumerate(segments):
            if 0 <= (offset := check.address - segment.start) < len(segment.data):
                data = segment.data.copy()
                data[offset : offset + check.size] = nop * (check.size // len(nop))
                segments[index] = replace(segment, data=data)
    language = f"{image.platform.language.rpartition(':')[0]}:golang"
    return replace(image, segments=segments, platform=replace(image.platform, language=language))


def _stack_checks(
    table: GoTable, body: Sequence[Instruction]
) -> dict[Instruction, list[Instruction]]:
    """Each branch to where the function grows its stack, and what it does there beforehand."""
    checks = {}
    for branch in body[:_PROLOGUE]:
        if branch.flow is Flow.BRANCH and branch.target is not None:
            rest = [i for i in body if i.address >= branch.target]
            before = list(takewhile(lambda i: i.flow in (Flow.NEXT, Flow.PADDING), rest))
            callee = rest[len(before)].target if len(before) < len(rest) else None
            if table.names.get(callee or 0, "").startswith("runtime.morestack"):
                checks[branch] = before
    return checks


def stack_growth(table: GoTable, body: Sequence[Instruction]) -> set[int]:
    """The instructions that `view` cuts off: up to the jump back to the function's start."""
    found = set()
    for branch in _stack_checks(table, body):
        rest = (i for i in body if i.address >= (branch.target or 0))
        found |= {i.address for i in takewhile(lambda i: i.flow is not Flow.JUMP, rest)}
    return found


def parameters(table: GoTable, body: Sequence[Instruction]) -> list[tuple[str, str]]:
    """The register and type of each argument: a function saves them all before its stack grows."""
    name = table.names.get(body[0].address, "") if body else ""
    if barrier := re.fullmatch(r"runtime\.gcWriteBarrier(?:([BCD]X|SI|BP)|R([89]))", name):
        return [(f"R{barrier[1] or barrier[2]}", "xunknown8")] if table.in_registers else []
    found = []
    for i in next(iter(_stack_checks(table, body).values()), []):
        if spill := _X86_SPILL.fullmatch(i.text):
            size, register = _X86_WIDTHS[spill[1]], spill[2].upper()
            if register.startswith("XMM"):
                found.append((f"{register}_{'Q' if size == 8 else 'D'}a", f"float{size}"))
            else:
                found.append((register, f"xunknown{size}"))
        elif spill := _AARCH64_SPILL.fullmatch(i.text):
            found += [(r, _AARCH64_TYPES[r[0]]) for r in spill.groups() if r]
    return found


def literals(image: LoadedImage, code: Sequence[Instruction]) -> dict[int, bytes]:
    """Strings have no terminator: code takes the address of one, and sets its length nearby."""
    found: dict[int, bytes] = {}
    for index, instruction in enumerate(code):
        if (at := instruction.constant) is None:
            continue
        length = _length(code[index + 1 : index + 1 + _LENGTH_REACH], _LENGTH)
        before = code[max(0, index - _LENGTH_REACH) : index][::-1]
        text = _text(image, at, length or _length(before, _STORED_LENGTH))
        if len(text) > len(found.get(at, b"")):
            found[at] = text
    return found


def headers(image: LoadedImage, places: Iterable[int]) -> Mapping[int, bytes]:
    """The text of each place that holds a string's address and length."""
    size = image.platform.pointer_size
    texts = (
        (at, _text(image, image.read_pointer(at), image.read_pointer(at + size))) for at in places
    )
    return {at: text for at, text in texts if text}


def _length(nearby: Sequence[Instruction], pattern: re.Pattern[str]) -> int:
    for instruction in nearby:
        if instruction.flow in (Flow.CALL, Flow.JUMP, Flow.RETURN) or instruction.constant:
            break
        if match := pattern.fullmatch(instruction.text):
            return int(match[1], 0)
    return 0


def _text(image: LoadedImage, address: int, length: int) -> bytes:
    if not 0 < length <= _MAX_STRING or image.code_at(address):
        return b""
    content = image.read(address, length)
    # A type's record starts with its size, which can read as one letter.
    if len(content) < length or (
        length == 1 and address % 4 == 0 == image.read_int(address + 1, 3)
    ):
        return b""
    text = re.sub(r"[\t\n\r\x1b]", "", content.decode(errors="surrogateescape"))
    return content if text.isprintable() else b""
