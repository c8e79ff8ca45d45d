from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_service.upstream.sse import EventParser, EventTooLargeError

BOM = b"\xef\xbb\xbf"
PIECES = [b"data:", b"data", b" ", b"\r", b"\n", b"\r\n", b"\n\n", b":", b"id: 1", BOM, b"\xc3\xa9"]
USUAL = [*[b"data: a\n\n"] * 4, b"data: \n\n", b"data: b\n", b": c\n\n", b"\n", b"\r", BOM]


def events(pieces, limit=1000):
    parser = EventParser(limit)
    return [event for piece in pieces for event in parser.feed(piece)]


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (b"data: a\n\ndata:b\r\n\r\ndata: c\r\r", [b"a", b"b", b"c"]),
        (BOM + b"data: a\n\n" + BOM + b"data: b\n\n", [b"a"]),
        (b"data: a\r\ndata\r\ndata:  b\r\n\r\n", [b"a\n\n b"]),
        (b": keep-alive\n\nevent: x\nid: 1\ndatum: 1\ndata: a\n\n", [b"a"]),
        ("data: a\u2028b\x0bc\n\n".encode(), ["a\u2028b\x0bc".encode()]),
        (b"data: a\n\ndata: unfinished\n", [b"a"]),
        (b": keep-alive\n" * 200 + b"data: a\n\n", [b"a"]),
    ],
)
def test_events(stream, expected):
    assert events([stream]) == expected
    assert events(bytes([byte]) for byte in stream) == expected


@pytest.mark.parametrize("stream", [b"x" * 1001, b"data: x\n" * 200, b"data:%1000d\n\n" % 1])
def test_an_event_has_a_size_cap(stream):
    with pytest.raises(EventTooLargeError):
        events([stream])


@given(
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=60).map(b"".join)
    | st.lists(st.sampled_from(USUAL), max_size=20).map(b"".join),
    st.lists(st.integers(0, 200)),
    st.sampled_from([20, 1000]),
)
def test_any_split_gives_the_same_events(stream, cuts, limit):
    def outcome(pieces):
        try:
            return events(pieces, limit)
        except EventTooLargeError:
            return "too large"

    split = [stream[a:b] for a, b in pairwise([0, *sorted(cuts), None])]
    assert outcome(split) == outcome([stream]) == outcome(bytes([byte]) for byte in stream)
