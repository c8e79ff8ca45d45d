"""Find a program's data: pointers, strings and variables."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from nxrev_ghidra.literals import WideText
from nxrev_ghidra.names import Namespace, identifier
from nxrev_ghidra.native.analysis import golang
from nxrev_ghidra.native.analysis.demangle import short_name
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Instruction, Variable

# Without the last, failing branch, Python before 3.11.5 takes a repeat's unfinished turn too.
_TEXT_RUN = re.compile(
    rb"(?:[\t\n\r\x1b -~]|[\xc2-\xdf][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}"
    rb"|\xf0[\x90-\xbf][\x80-\xbf]{2}|(?!))++"
)
_MIN_STRING = 4
# By the bytes in a character: ASCII, and the alphabets up to Arabic. Most random pairs of bytes
# are Chinese in UTF-16, so further letters count only in UTF-32.
_WIDE_LETTERS = {
    2: rb"[\t\n\r\x1b -~\xa0-\xff]\0|[^\0][\x01-\x06]",
    4: rb"[\t\n\r\x1b -~\xa0-\xff]\0\0\0|.(?:[\x01-\xd7]\0|[\xf0-\xfa]\x01)\0",
}
_NAME_SAMPLE = 24
MAX_LITERAL = 2048  # where the decompiler cuts one off


@dataclass(frozen=True)
class DataAnalysis:
    """The data that some code names. Each part is worked out when it is first needed."""

    image: LoadedImage
    code: Mapping[int, Instruction]
    functions: Mapping[str, int] = field(default_factory=dict)
    demangled: Mapping[str, str] = field(default_factory=dict)
    go_code: range | None = None
    whole: bool = True  # if not, only what the code itself names is looked at

    def restricted_to(self, body: Iterable[Instruction]) -> "DataAnalysis":
        return replace(self, code={i.address: i for i in body}, whole=False)

    @cached_property
    def _pointers(self) -> dict[int, int]:
        return _pointers(self.image) if self.whole else {}

    @cached_property
    def references(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for i in self.code.values():
            for address in (i.target, i.memory, i.constant):
                if address is not None:
                    found[address].append(i.address)
        for place, address in self._pointers.items():
            found[address].append(place)
        return dict(found)

    @cached_property
    def go_literals(self) -> dict[int, bytes]:
        if (span := self.go_code) is None:
            return {}
        held = golang.headers(self.image, self._pointers)
        found = {self._pointers[place]: text for place, text in held.items()}
        return found | golang.literals(
            self.image, [i for i in self.code.values() if i.address in span]
        )

    @cached_property
    def strings(self) -> dict[int, bytes]:
        if (span := self.go_code) is None:
            return _strings(self.image, self.references)
        # Go's strings run into one another, so only C code's use shows that NUL ends one.
        from_c = {i.constant for i in self.code.values() if i.constant and i.address not in span}
        texts = _strings(self.image, from_c) if from_c else {}
        return dict(
            sorted(({at: texts[at] for at in from_c & texts.keys()} | self.go_literals).items())
        )

    @cached_property
    def variables(self) -> dict[int, Variable]:
        """Each symbol and each address in use, in order and without overlaps."""
        image, names, starts = self.image, Namespace(self.functions), set(self.functions.values())
        placed: list[Variable] = []
        for at, variable in sorted(self._candidates().items()):
            segment = image.segment_at(at)
            if segment is None or at in starts:
                continue
            if placed and at < placed[-1].end:
                if at not in image.objects or placed[-1].address in image.objects:
                    continue
                placed.pop()  # a guess gives way to a symbol
            size = min(variable.size, segment.end - at)
            placed.append(Variable(at, size, names.claim(variable.name, at), variable.is_text))
        return {variable.address: variable for variable in placed}

    @cached_property
    def _starts(self) -> list[int]:
        return list(self.variables)

    def variable_at(self, address: int) -> Variable | None:
        index = bisect_right(self._starts, address)
        variable = self.variables[self._starts[index - 1]] if index else None
        return variable if variable and address < variable.end else None

    def text_at(self, address: int, unit: int = 1) -> bytes | None:
        """The text that starts there, however short. `unit` is the bytes in a character."""
        known = self.strings.get(address)
        if known and (unit == 1 or isinstance(known, WideText)):
            return known
        content = self.image.read(address, MAX_LITERAL * unit)
        if unit == 1:
            text, terminated, _ = content.partition(b"\0")
            return text if terminated and (not text or _TEXT_RUN.fullmatch(text)) else None
        wide, end, _ = content.decode(f"utf-{8 * unit}-le", errors="replace").partition("\0")
        is_text = end and "\ufffd" not in wide and re.sub(r"\s", "", wide).isprintable()
        return WideText.of(wide, unit, self.image.platform.wchar_size) if is_text else None

    def _candidates(self) -> dict[int, Variable]:
        image, texts = self.image, self.strings
        widths: dict[int, int] = {}
        for i in self.code.values():
            if i.memory is not None:
                widths[i.memory] = max(i.width, widths.get(i.memory, 0))

        # Later entries are better founded, and replace earlier ones at the same address.
        found = {}
        for at in self.references:
            if at in texts:
                sample = texts[at][:_NAME_SAMPLE].decode(errors="replace")
                kind = "u" if isinstance(texts[at], WideText) else "s"
                name = identifier(f"{kind}_{sample}_{at:08x}")
                terminated = at not in self.go_literals
                size = _stored_size(texts[at]) - (not terminated)
                found[at] = Variable(at, size, name, terminated)
            elif not image.code_at(at) and (at in widths or not self._may_be_short_text(at)):
                found[at] = Variable(at, widths.get(at, 1), f"DAT_{at:08x}")
        for at, name in image.import_slots.items():
            found[at] = Variable(at, image.platform.pointer_size, f"PTR_{name}_{at:08x}")
        for at, symbol in image.objects.items():
            is_text = at in texts and _stored_size(texts[at]) == symbol.size
            full = self.demangled.get(symbol.name)
            found[at] = Variable(
                at, symbol.size, short_name(full) if full else symbol.name, is_text
            )
        return found

    def _may_be_short_text(self, address: int) -> bool:
        """Left unnamed, such a constant is shown as text just where a prototype says that it is."""
        image = self.image
        if self.go_code and golang.headers(image, [address]):  # 0x496a4b also reads as "KjI"
            return False
        segment = image.segment_at(address)
        text, terminated, _ = image.read(address, _MIN_STRING).partition(b"\0")
        return bool(segment and not segment.writable and terminated and _TEXT_RUN.fullmatch(text))


def _pointers(image: LoadedImage) -> dict[int, int]:
    """Place: the address stored there. Without relocations, any aligned word that looks so."""
    found = {}
    size = image.platform.pointer_size
    mapped = range(min(segment.start for segment in image.segments), image.end)
    for region in () if image.relocatable else image.data:
        places = region[-region.start % size :: size]
        content = image.read(places.start, len(places) * size).ljust(len(places) * size, b"\0")
        for place, value in zip(
            places, memoryview(content).cast("Q" if size == 8 else "I"), strict=True
        ):
            if value in mapped and image.segment_at(value):
                found[place] = value
    return found | image.pointers


def _strings(image: LoadedImage, referenced: Collection[int]) -> dict[int, bytes]:
    """Runs of ASCII or UTF-8 that end in NUL: the long ones, and short ones that are in use."""
    found = {}
    for region in image.data:
        content = image.read(region.start, len(region))
        for run in _TEXT_RUN.finditer(content):
            if content[run.end() : run.end() + 1] != b"\0":
                continue
            text, span = run[0], region[run.start() : run.end()]
            if len(text) >= _MIN_STRING and (text.isascii() or span.start in referenced):
                found[span.start] = text
            # The data in front of a string may happen to end in printable bytes.
            used = next((at for at in span if at in referenced), None)
            if used is not None and _is_surely_text(used, tail := text[used - span.start :]):
                found[used] = tail
        for unit in (2, 4):
            found |= _wide_strings(
                content, region.start, unit, image.platform.wchar_size, referenced
            )
    return dict(sorted(found.items()))


def _wide_strings(
    content: bytes, start: int, unit: int, wchar_size: int, referenced: Collection[int]
) -> Iterator[tuple[int, WideText]]:
    """A table of small numbers reads as wide text too, so beyond ASCII it must look like words."""
    # Only four letters are searched for, so that a long run out of step is not read over and over.
    opening, whole = (re.compile(b"(?s:%s)%s" % (_WIDE_LETTERS[unit], n)) for n in (b"{4}", b"++"))
    position = 0
    while found := opening.search(content, position):
        position = found.start() + 1
        if (start + found.start()) % unit or not (run := whole.match(content, found.start())):
            continue
        position = run.end()
        if content[position : position + unit] != bytes(unit):
            continue
        places = range(start + run.start(), start + run.end(), unit)
        used = [index for index, at in enumerate(places) if at in referenced]
        index = used[0] if used else 0  # the end of a narrow string in front reads as a letter
        text = run[0][index * unit :].decode(f"utf-{8 * unit}-le")
        if len(text) >= _MIN_STRING and (text.isascii() or (used and _is_words(text))):
            yield places[index], WideText.of(text, unit, wchar_size)


def _is_words(text: str) -> bool:
    letters = sum(letter.isalpha() or letter.isascii() for letter in text)
    rising = all(a < b for a, b in pairwise(text))
    return not rising and 4 * letters >= 3 * len(text) and re.sub(r"\s", "", text).isprintable()


def _stored_size(text: bytes) -> int:
    return text.size if isinstance(text, WideText) else len(text) + 1


def _is_surely_text(address: int, text: bytes) -> bool:
    """The number 65 also reads as "A", but numbers are aligned."""
    return len(text) >= _MIN_STRING or (len(text) > 1 and (b"%" in text or address % 4 != 0))
