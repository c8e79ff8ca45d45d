"""Durable JSON files and JSON-lines logs."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from nxrev_core.errors import UsageError

Parsed = TypeVar("Parsed")
Record = TypeVar("Record", bound=BaseModel)

MAX_FILE_BYTES = 64 << 20  # a JSON file
MAX_LINE_BYTES = 256 << 20  # one line of a log, which may hold a whole request and its reply
_USUAL_BYTES = 64 << 10
CHECKSUM = "checksum"


class DamagedFileError(UsageError):
    pass


class ContentHash:
    """A SHA-256 of JSON values. Line ends, spacing and the order of keys do not change it."""

    def __init__(self, *values: Any) -> None:
        self._hash = hashlib.sha256()
        for value in values:
            self.add(value)

    def add(self, value: Any) -> Any:
        self._hash.update(json.dumps(value, sort_keys=True).encode() + b"\n")
        return value

    def __str__(self) -> str:
        return self._hash.hexdigest()


def encode(record: BaseModel, indent: int | None = None, *, checksum: bool = False) -> bytes:
    """A `checksum` shows a later edit of a record that no result holds the hash of."""
    # The standard library, because models emit lone surrogates, which pydantic's JSON refuses.
    text = json.dumps(record.model_dump(), indent=indent, default=lambda moment: moment.isoformat())
    if checksum:
        value = json.loads(text)
        text = json.dumps(value | {CHECKSUM: str(ContentHash(value))}, indent=indent)
    return text.encode() + b"\n"


def fails_checksum(value: dict[str, Any]) -> bool:
    rest = {key: each for key, each in value.items() if key != CHECKSUM}
    return CHECKSUM in value and value[CHECKSUM] != str(ContentHash(rest))


def decode(data: bytes | str, record_type: type[Record]) -> Record:
    return record_type.model_validate(json.loads(data))


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, whatever happens in between."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def append(path: Path, record: BaseModel, *, sync: bool = False, checksum: bool = False) -> None:
    """Add a whole line or none. With `sync` it also survives a power cut."""
    rest = memoryview(encode(record, checksum=checksum))
    if len(rest) > MAX_LINE_BYTES:  # it could not be read back
        raise _too_large("a line", MAX_LINE_BYTES)
    with path.open("a+b", buffering=0) as file:
        start = _drop_torn_line(file.fileno())
        try:
            while rest:
                rest = rest[file.write(rest) :]
            if sync:
                os.fsync(file.fileno())
        except OSError:
            file.truncate(start)
            raise


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A larger file is an OSError, like any other that cannot be read."""
    with path.open("rb") as file:
        data = file.read(_USUAL_BYTES)  # a read sets aside all the memory that it asks for
        if len(data) == _USUAL_BYTES <= limit:
            data += file.read(limit + 1 - len(data))
    if len(data) > limit:
        raise _too_large("it", limit)
    return data


def read_json(path: Path, parse: Callable[[Any], Parsed]) -> Parsed:
    try:
        return _parse(read_bytes(path), parse, str(path))
    except OSError as error:
        raise DamagedFileError(f"cannot read {path}: {error.strerror}; check the path") from None


def read_lines(
    path: Path, parse: Callable[[Any], Parsed], *, skip_damaged: bool = False
) -> Iterator[Parsed]:
    """A missing log is empty, and a torn last line loses only itself."""
    try:
        with path.open("rb", buffering=_USUAL_BYTES) as file:
            lines = iter(lambda: file.readline(MAX_LINE_BYTES + 1), b"")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_BYTES:
                    raise _too_large(f"line {number}", MAX_LINE_BYTES)
                if line.strip() and not _is_torn(line):
                    try:
                        yield _parse(line, parse, f"{path}, line {number},")
                    except DamagedFileError:
                        if not skip_damaged:
                            raise
    except FileNotFoundError:
        return
    except OSError as error:
        raise DamagedFileError(f"cannot read {path}: {error.strerror}; check the path") from None


def _too_large(what: str, limit: int) -> OSError:
    return OSError(errno.EFBIG, f"{what} is over {limit >> 20} MiB")


def _parse(data: bytes, parse: Callable[[Any], Parsed], where: str) -> Parsed:
    value = None
    try:
        value = json.loads(data)
        return parse(value)
    except (ValueError, RecursionError):
        version = value.get("format") if isinstance(value, dict) else None
        if isinstance(version, int) and version > 1:
            raise DamagedFileError(f"{where} has format {version}; upgrade nxrev") from None
        raise DamagedFileError(f"{where} is damaged; restore it from a copy") from None


def _is_torn(line: bytes) -> bool:
    if line.endswith(b"\n"):
        return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return True
    return False


def _drop_torn_line(descriptor: int) -> int:
    """Make the log end with a whole line, and return its size."""
    size = os.fstat(descriptor).st_size
    if size == 0 or os.pread(descriptor, 1, size - 1) == b"\n":
        return size
    tail = min(size, MAX_LINE_BYTES + 1)
    last = os.pread(descriptor, tail, size - tail).rpartition(b"\n")[2]
    if len(last) > MAX_LINE_BYTES:
        raise _too_large("its last line", MAX_LINE_BYTES)
    if not _is_torn(last):
        return size + os.write(descriptor, b"\n")
    os.ftruncate(descriptor, size - len(last))
    return size - len(last)
