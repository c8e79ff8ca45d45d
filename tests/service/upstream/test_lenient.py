import json

import pytest

from nxrev_service.upstream.lenient import encode, parse

DEEP = b"[" * 400 + b"]" * 400


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b'{"a": "\\u00e9", "a": [1, 1.5, null]}', {"a": [1, 1.5, None]}),
        (b'"\\ud83d"', "\ud83d"),
        (b'"\\ud83d\\ude00"', "\U0001f600"),
        (b'"a\xffb"', "a\ufffdb"),
        (b'"a\nb"', "a\nb"),
        (b"\xef\xbb\xbf[1]", [1]),
        (b"[NaN, -Infinity]", [None, None]),
        (b"%d" % 10**30, 10**30),
        pytest.param(DEEP, json.loads(DEEP), id="deep"),
        (b'{"a": 1', None),
        (b"[1] [2]", None),
    ],
)
def test_what_was_read_is_written_as_strict_json(data, value):
    assert parse(data) == value
    assert json.loads(encode(value).decode(), parse_constant=pytest.fail) == value
