"""Can the answer be read off what the agent is given?"""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from nxrev_tasks.checks.guessing import SHORTEST_SECRET
from nxrev_tasks.checks.key_tester import KeyTester, secret_of
from nxrev_tasks.handouts import archives
from nxrev_tasks.library import Prepared

_SHORTEST_BARE_SECRET = 8  # a shorter word may well be in a program by chance
_MOST_QUESTIONS = 20  # to a key that runs in a process, about one view of one text
_BASE64_RUN = re.compile(rb"[\w+/-][\w+/\r\n-]{7,}")
_HEX_RUN = re.compile(rb"[0-9a-f][0-9a-fx\\\s:,]{11,}", re.IGNORECASE)
_HEX_SEPARATOR = re.compile(rb"0x|[x\\\s:,]", re.IGNORECASE)
_STRING = re.compile(rb"[\x20-\x7e]{%d,4096}" % SHORTEST_SECRET)


def _from_base64(data: bytes) -> Iterator[bytes]:
    runs = [run.translate(None, b"\r\n") for run in _BASE64_RUN.findall(data)]
    for shift in range(4):  # the text before it may look like base64 too
        tails = (run[shift:] for run in runs)
        yield b"\0".join(base64.urlsafe_b64decode(t + b"A" * (-len(t) % 4)) for t in tails)


def _from_hex(data: bytes) -> Iterator[bytes]:
    runs = [_HEX_SEPARATOR.sub(b"", run).decode() for run in _HEX_RUN.findall(data)]
    for shift in range(2):
        tails = (run[shift:] for run in runs)
        yield b"\0".join(bytes.fromhex(tail + "0" * (len(tail) % 2)) for tail in tails)


def _from_utf16(data: bytes) -> Iterator[bytes]:
    for codec in ("utf-16-le", "utf-16-be"):
        for shift in range(2):
            yield data[shift:].decode(codec, "replace").encode()


_DECODERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "plainly": lambda data: iter([data]),
    "in base64": _from_base64,
    "in hex": _from_hex,
    "in UTF-16": _from_utf16,
}


def faults(prepared: Prepared, tester: KeyTester, answer: str | None) -> Iterator[str]:
    for where, data in _given(prepared, answer):
        for how, decode in _DECODERS.items():
            if any(_gives_away(view, tester, answer) for view in decode(data)):
                yield f"the answer is readable {how} in {where}; take it out or hide it better"
                break


def _given(prepared: Prepared, answer: str | None) -> Iterator[tuple[str, bytes]]:
    task = prepared.task
    yield "the description", task.description.encode()
    yield "the title", task.title.encode()
    yield "the flag format", (task.flag_format or "").encode()
    yield "a file's name", "\n".join(prepared.files).encode()
    for name, path in prepared.files.items():
        is_telling = answer is not None and secret_of(answer) in name
        where, content = "the handout" if is_telling else f"the handout ({name})", path.read_bytes()
        yield where, content
        with suppress(archives.ArchiveError):  # most files are no archive
            yield f"an archive in {where}", b"\0".join(archives.unpack(content).files.values())


def _gives_away(view: bytes, tester: KeyTester, answer: str | None) -> bool:
    if answer is not None:
        shortest = {secret_of(answer): _SHORTEST_BARE_SECRET, answer: SHORTEST_SECRET}
        if any(len(text) >= least and text.encode() in view for text, least in shortest.items()):
            return True
    if tester.is_programmed:  # it may accept more than the answer that we know
        candidates = dict.fromkeys(_flags(view, tester.prefix))
        return any(map(tester.accepts, islice(candidates, _MOST_QUESTIONS)))
    if answer is None:
        return any(map(tester.accepts, {*_flags(view, tester.prefix), *_strings(view, tester)}))
    return False


def _flags(view: bytes, prefix: str | None) -> Iterator[str]:
    start = re.escape(prefix.encode()) if prefix else rb"\b\w{2,20}"
    for found in re.finditer(start + rb"\{[^{}\x00-\x1f]{1,200}\}", view):
        yield found[0].decode(errors="replace")


def _strings(view: bytes, tester: KeyTester) -> Iterator[str]:
    """Each readable string and its words, as they are and in the flag's frame."""
    for string in set(_STRING.findall(view)):
        line = string.decode()
        for text in {line, *line.split(), *re.findall(r"\w+", line)}:
            if len(text) >= SHORTEST_SECRET:
                yield text
            if len(text) >= _SHORTEST_BARE_SECRET:
                yield tester.framed(text)
