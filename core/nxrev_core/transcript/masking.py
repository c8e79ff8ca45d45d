"""Hide flags and submitted answers in any text."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

Mask = Callable[[str], str]
_Hit = tuple[int, int, str]  # start, end and mask

TRUE_MASK = "[FLAG]"
ENCODED_MASK = "[ENCODED FLAG]"
OTHER_MASK = "[CANDIDATE]"
# Shorter text stands in any transcript by chance, unless it is the whole answer.
SHORTEST_PART = 4
SHORTEST_ENCODED = 6
# A longer answer is no flag, and the patterns for its other spellings would take long to compile.
LONGEST_RESPELLED = 2000

_SHAPED = re.compile(r"(?<!\w)\w{2,32}\{[^{}\n]{1,200}\}")
_FORMAT_PREFIX = re.compile(r"[\w-]+\{")
_AFTER_PREFIX = r"""(?:[^}\n]{1,2000}\}|[^\s"'`\\]+)"""
_SHORT_ESCAPES = {'"': '"', "'": "'", "/": "/", "\n": "n", "\r": "r", "\t": "t"}
_BETWEEN_BYTES = r"[\s,:]{0,4}(?:0x|\\{1,2}x)?"
_NO_HEX_DIGITS = re.compile(r"0x|\\{1,2}x|[\s,:]")
_UNICODE_ESCAPE = re.compile(r"(?:\\{1,4}u[0-9a-f]{4})+")
_URL_SAFE = str.maketrans("+/", "-_")


@dataclass(frozen=True)
class _Form:
    """One spelling of an answer. Compiling is slow, so its pattern is used only where it may match:
    where `needle` is in `view` of the text."""

    view: Callable[[str], str]
    needle: str
    pattern: str
    mask: str
    length: int  # of the answer's part; longer ones are tried first


def body(flag: str) -> str:
    """The text in the braces, or all of an answer that has none."""
    start, end = flag.find("{"), flag.rfind("}")
    return flag[start + 1 : end] if 0 <= start < end - 1 else flag


def with_body(flag: str) -> tuple[str, ...]:
    inner = body(flag)
    return (flag, inner) if inner != flag and len(inner) >= SHORTEST_PART else (flag,)


def masker(flags: Iterable[str], answers: Iterable[str], flag_format: str | None = None) -> Mask:
    """Hides true flags, other answers, the text in their braces, and anything shaped like a flag.

    A true flag has masks of its own, so that a reader can still follow where it came from.
    """
    forms = [form for flag in flags for form in _forms(flag.strip(), TRUE_MASK, ENCODED_MASK)]
    forms += [form for each in answers for form in _forms(each.strip(), OTHER_MASK, OTHER_MASK)]
    forms.sort(key=lambda form: -form.length)
    views = {form.view for form in forms}
    shaped = _SHAPED
    if prefix := _FORMAT_PREFIX.match(flag_format or ""):
        # Also a flag that was cut short, or that runs on from other letters.
        shaped = re.compile(f"{_SHAPED.pattern}|{re.escape(prefix[0])}{_AFTER_PREFIX}")

    def mask(text: str) -> str:
        lowered = text.lower()
        seen = {view: view(lowered) for view in views}
        hits: list[_Hit] = []
        if present := [form for form in forms if form.needle in seen[form.view]]:
            known = re.finditer("|".join(f"({form.pattern})" for form in present), text, re.I)
            hits = [(*found.span(), present[(found.lastindex or 1) - 1].mask) for found in known]
        # Shapes are sought in the original: masking an answer such as `flag` would spoil them.
        starts = {end: start for start, end, _ in hits}
        for found in shaped.finditer(text) if "{" in text else ():
            is_known = starts.get(found.end(), len(text)) <= text.index("{", found.start())
            is_format = found[0].endswith("{...}") and found[0] in (flag_format or "")
            if not is_known and not is_format:
                hits.append((*found.span(), OTHER_MASK))
        return _replaced(text, hits)

    return mask


def _replaced(text: str, hits: list[_Hit]) -> str:
    """Hits that overlap get one mask, the one that says most."""
    pieces: list[str] = []
    done = 0
    for start, end, mask in sorted(hits):
        if start < done:
            pieces[-1] = min(pieces[-1], mask, key=(TRUE_MASK, ENCODED_MASK, OTHER_MASK).index)
        else:
            pieces += (text[done:start], mask)
        done = max(done, end)
    return "".join(pieces) + text[done:]


@lru_cache(maxsize=1024)
def _forms(answer: str, plain: str, encoded: str) -> tuple[_Form, ...]:
    forms: list[_Form] = []
    for part in with_body(answer) if answer else ():
        if len(part) < SHORTEST_PART:
            forms.append(
                _Form(str, part.lower(), rf"(?<!\w){re.escape(part)}(?!\w)", plain, len(part))
            )
            continue
        forms.append(_Form(str, part.lower(), re.escape(part), plain, len(part)))
        if len(part) > LONGEST_RESPELLED:
            continue
        # The longest run that no escaping changes, but for \u, which the view undoes.
        run = max(re.split(r"""["'/\\\n\r\t]""", part.lower()), key=len)
        forms.append(_Form(_unescaped, run, _escaped_pattern(part), plain, len(part)))
        if len(part) >= SHORTEST_ENCODED:
            forms += _encodings(part, encoded)
    return tuple(forms)


def _encodings(part: str, mask: str) -> Iterator[_Form]:
    yield _Form(str, part[::-1].lower(), re.escape(part[::-1]), mask, len(part))
    data = part.encode(errors="replace")
    for ordered in (data, data[::-1]):  # the second is a little-endian number
        pattern = _BETWEEN_BYTES.join(f"{byte:02x}" for byte in ordered)
        yield _Form(_hex_digits, ordered.hex(), pattern, mask, len(part))
    for offset in range(3):
        # Only the characters that depend on no neighbouring byte; those at the edges go with them.
        first, last = (offset * 8 + 5) // 6, (offset + len(data)) * 8 // 6
        inner = base64.b64encode(bytes(offset) + data).decode()[first:last]
        edge = r"[\w+/-]?"
        for spelling in dict.fromkeys((inner, inner.translate(_URL_SAFE))):
            wrapped = r"(?:\r?\n)?".join(map(re.escape, spelling))
            pattern = f"{edge if offset else ''}{wrapped}{edge}={{0,2}}"
            yield _Form(_unwrapped, spelling.lower(), pattern, mask, len(part))


def _escaped_pattern(part: str) -> str:
    """As JSON may spell it, also inside other JSON."""
    # A row of backslashes is one piece, or matching it would backtrack without end.
    pieces = re.findall(r"\\+|.", part, flags=re.S)
    return "".join(map(_maybe_escaped, pieces))


def _maybe_escaped(character: str) -> str:
    if character.startswith("\\"):
        return rf"(?:\\(?:u005c)?){{1,{4 * len(character)}}}"
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    spellings = ["".join(rf"\\{{1,4}}u{unit}" for unit in units), re.escape(character)]
    if character in _SHORT_ESCAPES:
        spellings.append(rf"\\{{1,3}}{re.escape(_SHORT_ESCAPES[character])}")
    return f"(?:{'|'.join(spellings)})"


def _unescaped(text: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        units = bytes.fromhex(re.sub(r"[\\u]", "", found[0]))
        return units.decode("utf-16-be", "surrogatepass").lower()

    return _UNICODE_ESCAPE.sub(spelled, text) if "\\" in text else ""


def _hex_digits(text: str) -> str:
    return _NO_HEX_DIGITS.sub("", text)


def _unwrapped(text: str) -> str:
    return text.replace("\r", "").replace("\n", "")
