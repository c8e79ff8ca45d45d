"""Find a function's exception handlers: code that only the unwinder jumps to."""

from nxrev_ghidra.native.image import LoadedImage

_OMITTED = 0xFF
_FIELD_SIZES = {0x02: 2, 0x03: 4, 0x04: 8, 0x0A: 2, 0x0B: 4, 0x0C: 8}  # else LEB128
_MICROSOFT_MAGIC = range(0x19930520, 0x19930523)
_MAX_ENTRIES = 256
_MAX_TABLE = 1 << 16


def handlers(image: LoadedImage, function: int) -> dict[int, bool]:
    """Where each starts, and whether it catches. The others clean up and pass the exception on."""
    if (table := image.handler_tables.get(function)) is None:
        return {}
    if is_gnu_table(image, table):
        found = _landing_pads(image, function, table)
    else:
        found = _microsoft_handlers(image, table) if image.platform.is_windows else {}
    return {at: catches for at, catches in sorted(found.items()) if image.code_at(at)}


def is_gnu_table(image: LoadedImage, table: int) -> bool:
    return image.read_int(table, 1) == _OMITTED


def _landing_pads(image: LoadedImage, function: int, table: int) -> dict[int, bool]:
    """GCC's table, which Clang, Rust and MinGW also write."""
    content, position = image.read(table, _MAX_TABLE), 1

    def take(size: int | None = None) -> int:
        nonlocal position
        if size:
            position += size
            return int.from_bytes(content[position - size : position], "little")
        value = 0
        for shift in range(0, 64, 7):
            value |= ((byte := take(1)) & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    if take(1) != _OMITTED:
        take()  # where the caught types are
    size, length = _FIELD_SIZES.get(take(1)), take()
    end = min(position + length, len(content))
    found: dict[int, bool] = {}
    while position < end:
        _start, _length, pad, action = take(size), take(size), take(size), take()
        if pad:
            found[function + pad] = bool(action) or found.get(function + pad, False)
    return found


def _microsoft_handlers(image: LoadedImage, table: int) -> dict[int, bool]:
    """Those of C++'s try in its uncompressed table, or else those of __try."""
    base = min(segment.start for segment in image.segments)

    def rows(start: int, count: int, words: int) -> list[list[int]]:
        places = range(start, start + 4 * words * min(count, _MAX_ENTRIES), 4 * words)
        return [[image.read_int(at + 4 * word, 4) for word in range(words)] for at in places]

    first = image.read_int(table, 4)
    magic, _, _, count, blocks = rows(base + first, 1, 5)[0]
    if magic & 0x1FFFFFFF in _MICROSOFT_MAGIC:
        tries = rows(base + blocks, count, 5)
        return {base + row[3]: True for *_, n, at in tries for row in rows(base + at, n, 5)}
    scopes = rows(table + 4, first if first <= _MAX_ENTRIES else 0, 4)
    return {
        base + (target or routine): bool(target)
        for start, _, routine, target in scopes
        if image.code_at(base + start)
    }
