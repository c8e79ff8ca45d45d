"""Decompile one function: tell the console what it needs of the analysis, then ask for C."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.analysis import exceptions
from nxrev_ghidra.native.analysis.pipeline import analyse
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.arch import x86
from nxrev_ghidra.native.engine import console, ctext, notes, raw_code, symbols
from nxrev_ghidra.native.engine.ctext import alias
from nxrev_ghidra.native.engine.scope import FunctionScope
from nxrev_ghidra.native.image import LINUX_X86_64, LoadedImage
from nxrev_ghidra.records import Function, Segment

_REMOVED = re.compile(r"/\* WARNING: Removing unreachable block \(ram,(0x[0-9a-f]+)\) \*/")
_INJECTED = re.compile(r"/\* WARNING: Function: \w+ replaced with injection: unknown \*/")
_MAX_ROUNDS = 6
_MAX_HANDLERS = 6  # that are decompiled
_SELF_CHECK_SECONDS = 45


class _Decompiled(NamedTuple):
    scope: FunctionScope
    code: str  # as the console prints it
    temporaries: dict[str, str]  # name: its place
    blocks: list[range]


def decompile(program: Analysis, function: Function, deadline: float) -> str:
    main = _run(FunctionScope(program, function), deadline)
    renames = _local_names(program, function, main.temporaries, deadline)
    handlers = {
        at: catches
        for part in main.scope.parts
        for at, catches in exceptions.handlers(program.image, part).items()
    }
    caught = _handlers(main, [at for at, catches in handlers.items() if catches], deadline)
    reached = [block for each in (main, *caught.values()) for block in each.blocks]
    first = [
        *(full for full in function.spellings[1:] if full != function.name),
        *notes.changed_code(main.scope),
        *notes.exception_handlers(main.scope, handlers, list(caught)),
        *notes.unreached(main.scope, reached),
    ]
    lines = [*(f"// {note}" for note in first), *_lines(main, renames)]
    # A name that the function and a handler both have stands for two variables.
    rest = {old: new for old, new in renames.items() if not re.search(rf"\b{old}\b", main.code)}
    for handler in caught.values():
        lines.append(f"// unaff_ and in_stack_ stand for registers and locals of {function.name}.")
        lines += _lines(handler, rest)
    return "\n".join(lines)


def _lines(decompiled: _Decompiled, renames: Mapping[str, str]) -> list[str]:
    scope, code, _, blocks = decompiled
    text = symbols.reword(scope, code, renames)
    found = [
        *notes.guessed_arguments(scope, code),
        *notes.initial_values(scope),
        *notes.go_strings(scope),
        *notes.lost_strings(scope, blocks, text),
    ]
    return [text, *(f"// {note}" for note in found)]


def _handlers(main: _Decompiled, starts: Sequence[int], deadline: float) -> dict[int, _Decompiled]:
    """Each as a function of its own. One that fails, or mostly repeats another, is only named."""
    program, found = main.scope.program, dict[int, _Decompiled]()
    for start in starts[:_MAX_HANDLERS]:
        if holder := program.function_at(start):
            function = Function(start, holder.end, f"catch_{start:08x}")
            with suppress(ToolError):
                handler = _run(FunctionScope(program, function, is_handler=True), deadline)
                own = _addresses([handler]) - _addresses([main])
                if 2 * len(own & _addresses(found.values())) <= len(own):
                    found[start] = handler
    return found


def _addresses(shown: Iterable[_Decompiled]) -> set[int]:
    return {address for each in shown for block in each.blocks for address in block}


def _local_names(
    program: Analysis, function: Function, places: Mapping[str, str], deadline: float
) -> dict[str, str]:
    """The agent's names by today's default names: an edit since may have renumbered those."""
    revisions = {len(program.revisions): places}
    current = {place: name for name, place in places.items()}
    renames = {}
    for original, name in program.local_names.get(function.address, {}).items():
        old, _, stamp = original.partition("@")
        if stamp and (revision := int(stamp)) < len(program.revisions):
            if revision not in revisions:
                earlier = replace(program, functions=program.revisions[revision])
                then = earlier.functions[function.address]
                revisions[revision] = _run(FunctionScope(earlier, then), deadline).temporaries
            old = current.get(revisions[revision].get(old, ""), "")
        renames[old] = name
    return renames


def _run(scope: FunctionScope, deadline: float) -> _Decompiled:
    subject = scope.subject
    load = f"load function {alias(subject.address)}"
    own_prototype = re.compile(rf"parse line extern .*\b{alias(subject.address)}\(.*")
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        setup = [*scope.declarations(), load]
        overrides = [command for each in scope.call_overrides() for command in (each, load)]
        work = [*overrides[:-1], *["decompile"] * scope.passes]
        commands = [*setup, "print raw", *work, "print raw", "print C", "print map"]
        replies = console.run(scope.image, commands, deadline)
        for command, reply in zip(commands, replies, strict=True):
            is_needed = command in (load, "decompile") or own_prototype.fullmatch(command)
            if is_needed and (error := console.error_in(reply)):
                raise ToolError(f"the decompiler gave up ({error})")
        *_, operations, code, variables = replies
        removed = {int(at, 16) for at in _REMOVED.findall(code)}
        code = _without_warnings(code, scope.kernel_calls.after_exits)
        if not (rounds_left and scope.learn_from(code, raw_code.calls(operations))):
            break
    blocks = [b for b in raw_code.blocks(replies[len(setup)]) if b.start not in removed]
    return _Decompiled(scope, code, ctext.temporaries(variables), blocks)


def _without_warnings(code: str, blocks: Collection[int]) -> str:
    """Without those that only follow from what we told the console."""
    code = _INJECTED.sub("", code)
    return _REMOVED.sub(lambda line: "" if int(line[1], 16) in blocks else line[0], code)


def self_check() -> None:
    """Raise ToolError unless a few built-in bytes decompile to what they mean."""
    code = bytearray.fromhex("8d472a c3")  # lea eax, [rdi + 42]; ret
    start = 0x1000
    segments, region = [Segment(start, len(code), code)], range(start, start + len(code))
    program = analyse(LoadedImage(LINUX_X86_64, segments, x86, entry=start, code=[region]))
    text = decompile(program, program.functions[start], time.monotonic() + _SELF_CHECK_SECONDS)
    if "return param_1 + 0x2a;" not in text:
        raise ToolError(f"the decompiler gave a wrong answer: {text!r}")
