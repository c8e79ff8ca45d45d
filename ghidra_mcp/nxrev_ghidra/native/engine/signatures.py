"""Tell the console what functions without a prototype take and give."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from nxrev_ghidra.native.analysis import formats, golang
from nxrev_ghidra.native.analysis.data import DataAnalysis
from nxrev_ghidra.native.analysis.data_flow import DataFlow, StackUse, parameters_of
from nxrev_ghidra.native.analysis.demangle import parameter_types
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.conventions import X87_TOP
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.engine.raw_code import ShownCall
from nxrev_ghidra.records import Function, Instruction, Platform

_MAX_STACK_WORDS = 32

Parameter = tuple[str, str]  # where it is, and its type


def declared(platform: Platform, prototype: tuple[str, str], name: str) -> Iterator[str]:
    """Commands for a prototype. The console loses a result in the x87 unit unless it is mapped."""
    result, parameters = prototype
    long_double = result in ("float10 ", "c_longdouble ") and not platform.is_windows
    is_real = long_double or (result in ("float4 ", "float8 ") and platform.pointer_size == 4)
    if platform.processor == "x86" and is_real:
        yield f"parse line extern void {name}{parameters};"
        yield "map return %ST0 float10 result"
    else:
        yield f"parse line extern {result}{name}{parameters};"


def least_parameters(
    program: Analysis, flow: DataFlow, callee: Function, name: str
) -> Iterator[str]:
    """Commands for the arguments that it surely reads. The decompiler may still find more."""
    convention, word = flow.convention, program.image.platform.pointer_size
    read = flow.inputs(callee)

    def up_to_last(registers: Sequence[str]) -> Sequence[str]:
        return registers[: max((n + 1 for n, r in enumerate(registers) if r in read), default=0)]

    has_own_list = not callee.imported and (convention.optional or not flow.is_variadic(callee))
    use, start = flow.stack_use(callee), convention.first_on_stack
    stacked = {at: width for at, width in use.read.items() if at >= start and has_own_list}
    # Words go on the stack once the registers are used up, even by arguments that are never read.
    if stacked and not convention.optional and convention.floats[-1] not in read:
        read = {convention.integers[-1]: word} | read
    if convention.by_position:
        pairs = zip(convention.integers, convention.floats, strict=True)
        registers = up_to_last([real if real in read else whole for whole, real in pairs])
    elif convention.optional:  # in the order of GCC, which starts with the first, or of Clang
        first, second, third = convention.integers
        order = (first, third, second) if first in read else (second, third)
        registers = [register for register in order if register in read]
    else:  # floats first, as the decompiler lists them in the callee
        registers = [*up_to_last(convention.floats), *up_to_last(convention.integers)]
    found = [(f"%{r}", register_type(flow, r, read.get(r, word))) for r in registers]
    end = max((at + width for at, width in stacked.items()), default=0)
    found += _stack_words(use, range(start, end, word))
    # The decompiler drops a register that its convention lacks from an open list.
    if found and not (convention.optional and registers):
        yield f"parse line extern void {name}({found[0][1]} param_1, ...);"
        yield "prototype unlock"
    yield from _mapped(found)


def keeping(
    program: Analysis, flow: DataFlow, calls: Sequence[Instruction], is_fixed: bool
) -> Iterator[str]:
    """Commands that carry scratch registers past calls, as GCC does where it knows the callee.

    The console holds one such rule, named "unknown". To put back a register that a callee has
    changed is harmless, unless that is its result. Code that is not fixed may get one.
    """
    read: dict[int, set[str]] = defaultdict(set)
    changed: dict[int, Set[str]] = {}
    for call in calls:
        if (callee := program.functions.get(call.target or 0)) and not callee.stub_of:
            changed[callee.address] = flow.changed_by(callee)
            segment = program.image.segment_at(callee.address)
            if not is_fixed or (segment and segment.writable):
                changed[callee.address] |= {flow.convention.results[0]}
            if changed[callee.address] != flow.scratch:
                read[callee.address] |= flow.read_after(call, flow.scratch - {X87_TOP})
    kept = {at: names - changed[at] for at, names in read.items() if names - changed[at]}
    results = {name for at in kept for name in changed[at] & {*read[at], *flow.convention.results}}
    if not (registers := sorted(set().union(*kept.values()) - results)):
        return
    word = program.image.platform.pointer_size
    saves = [f"local old{name}:{16 if name[0] == 'q' else word} = {name};" for name in registers]
    steps = [*saves, "call inst_dest;", *(f"{name} = old{name};" for name in registers)]
    yield f"fixup define void unknown() {{ {' '.join(steps)} }}"
    yield from (f"fixup apply unknown {alias(at)}" for at in sorted(kept))


def texts_passed(data: DataAnalysis, callee: Function, call: ShownCall) -> dict[int, bytes]:
    """The arguments that its prototype calls strings, however short they are."""
    found = {}
    kinds = (
        parameters_of(callee.prototype) if callee.prototype else parameter_types(callee.spellings)
    )
    for kind, address in zip(kinds, call.arguments, strict=False):
        if address and (pointer := re.match(r"(char|c_wchar|wchar\d) \*(?!\*)", kind)):
            unit = 1 if pointer[1] == "char" else data.image.platform.wchar_size
            if (text := data.text_at(address, unit)) is not None:
                found[address] = text
    return found


def register_type(flow: DataFlow, register: str, width: int) -> str:
    if register == X87_TOP:
        return "float10"
    is_float = register in flow.convention.floats
    return f"float{max(4, width)}" if is_float else f"xunknown{width}"


def missed_result(flow: DataFlow, subject: Function, code: str) -> str | None:
    """The command for a result that callers use, if `code` does not return it."""
    head = re.search(rf"(?m)^(\w+)[^\n]*\s*{alias(subject.address)}\s*\(", code)
    if subject.prototype or not subject.returns or not head or not (used := flow.results(subject)):
        return None
    integer, *reals = flow.convention.results
    shown = [] if head[1] == "void" else reals if head[1].startswith("float") else [integer]
    if used.keys() & shown:
        return None
    register = min(used, key=flow.convention.results.index)
    return f"map return %{register} {register_type(flow, register, used[register])} result"


def full_call(program: Analysis, flow: DataFlow, callee: Function, call: ShownCall) -> str | None:
    """The declaration of a call of printf or the like that shows less than its format asks for.

    The decompiler takes a register for a variable argument only if nothing else uses the value, so
    it drops the `n` of `if (n > 9) printf("%d", n)`.
    """
    data = program.data
    texts = [(data.text_at(value) or b"") if value else b"" for value in call.arguments]
    word = f"xunknown{program.image.platform.pointer_size}"
    if callee.prototype:
        if not formats.takes_format(callee.prototype[1]):
            return None
        result, fixed = callee.prototype[0], parameters_of(callee.prototype)
    else:
        place = next((index for index, text in enumerate(texts) if b"%" in text), None)
        if place is None or not flow.is_variadic(callee):
            return None
        result, fixed = "int4 ", [*(f"{word} param_{n + 1}" for n in range(place)), "char *format"]
    if len(texts) < len(fixed):
        return None
    text = texts[len(fixed) - 1].decode(errors="replace")
    types = formats.argument_types(text, "scanf" in callee.name) or []
    has_floats = "float8" in types  # which the decompiler would put first
    if len(texts) >= len(fixed) + len(types) and not has_floats:
        return None
    if not callee.prototype:  # it may be a scanf
        types = [word if kind == "int4" else kind for kind in types]
    further = [f"{kind} value_{index}" for index, kind in enumerate(types)]
    return f"{result} call({', '.join([*fixed, *further])})"


def has_unknown_format(callee: Function, call: ShownCall) -> bool:
    if not (callee.prototype and formats.takes_format(callee.prototype[1])):
        return False
    return None in call.arguments[len(parameters_of(callee.prototype)) - 1 :][:1]


def stack_call(program: Analysis, flow: DataFlow, address: int, call: ShownCall) -> str | None:
    """The declaration of a call that shows fewer arguments than are put on the stack."""
    instruction = program.code.get(address)
    count = flow.stored_for(instruction) if instruction and flow.convention.optional else 0
    if count <= len(call.arguments):
        return None
    return f"xunknown4 call({', '.join(f'xunknown4 value_{n}' for n in range(count))})"


def go_signature(program: Analysis, flow: DataFlow, function: Function) -> Iterator[str]:
    """Commands for a Go function. In registers, its result is left to be inferred."""
    assert program.go is not None
    table, word = program.go, program.image.platform.pointer_size
    if table.in_registers:
        saved = golang.parameters(table, program.body(function))
        if saved or not golang.is_assembly(program.image, table, function.address):
            yield from _mapped([(f"%{register}", kind) for register, kind in saved])
            return
    size = golang.frame_arguments(program.image, table, function.address)
    use = flow.stack_use(function)
    places = range(word, word + min(size, word * _MAX_STACK_WORDS), word)
    read, written, taken = (
        {at - at % word for at in offsets if places.start <= at < places.stop}
        for offsets in (use.read, use.written, use.taken)
    )
    if table.in_registers and not read | taken:
        return
    # The table gives the size of arguments and results together. Results come last, and are
    # written without being read; a place whose address is taken may be either.
    later = [at for at in places if at > max(read, default=0)]
    first_written = next((at for at in later if at in written), places.stop)
    first_result = next((at for at in later if at in written | taken), places.stop)
    yield from _mapped(_stack_words(use, range(word, first_written, word)))
    results = _stack_words(use, range(first_result, places.stop, word))
    if len(results) == 1:
        yield f"map return {results[0][0]} {results[0][1]} result"
    elif results:
        kinds = [*[f"xunknown{word}"] * (len(results) - 1), results[-1][1]]
        name = f"results{len(kinds)}_{kinds[-1][-1]}"
        fields = " ".join(f"{kind} result_{index + 1};" for index, kind in enumerate(kinds))
        yield f"parse line struct {name} {{ {fields} }};"
        yield f"map return {results[0][0]} {name} result"


def _stack_words(use: StackUse, places: range) -> list[Parameter]:
    """Each word, cut to the part of it that is in use."""
    accesses = [*use.read.items(), *use.written.items()]
    found = []
    for start in places[:_MAX_STACK_WORDS]:
        if start - 4 in places and use.read.get(start - 4) == 8:
            continue
        ends = [at + width - start for at, width in accesses if start <= at < start + places.step]
        size = min(places.step, 1 << (max(ends, default=places.step) - 1).bit_length())
        size = 8 if use.read.get(start) == 8 else size  # two words, in 32-bit code
        found.append((f"[stack,{start:#x},{size}]", f"xunknown{size}"))
    return found


def _mapped(parameters: Sequence[Parameter]) -> Iterator[str]:
    for index, (place, kind) in enumerate(parameters):
        yield f"map param {index} {place} {kind} param_{index + 1}"
