"""Server-sent events: bytes in, the data of each event out. No sockets and no clocks."""

from codecs import BOM_UTF8

MAX_EVENT_BYTES = 16 << 20


class EventTooLargeError(ValueError):
    pass


class EventParser:
    """Any split of a stream gives the same events."""

    def __init__(self, max_event_bytes: int = MAX_EVENT_BYTES) -> None:
        self._limit = max_event_bytes
        self._line = bytearray()  # still without its ending
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._first_line = True

    def feed(self, received: bytes) -> list[bytes]:
        if not received:
            return []
        if self._after_cr:
            received = received.removeprefix(b"\n")
        self._after_cr = received.endswith(b"\r")
        *lines, rest = received.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        events = []
        for line in lines:
            self._check(len(line))
            if self._first_line:
                line, self._first_line = line.removeprefix(BOM_UTF8), False
            if not line:
                if self._data:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
            elif line.startswith(b"data:") or line == b"data":
                self._data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
        self._check(len(self._line))
        return events

    def _check(self, more: int) -> None:
        if self._size + more > self._limit:
            raise EventTooLargeError(f"an event of more than {self._limit} bytes")
