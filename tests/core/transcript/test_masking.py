import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nxrev_core.transcript.masking import masker

FLAG = "demo{s3cret_b0dy?>}"
DATA = FLAG.encode()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"it is {FLAG}.", "it is [FLAG]."),
        ("inside: S3CRET_B0DY?>", "inside: [FLAG]"),
        (r"demo\u007bs3cret_b0dy?\u003E\u007d", "[FLAG]"),
        (FLAG[::-1], "[ENCODED FLAG]"),
        (DATA.hex().upper(), "[ENCODED FLAG]"),
        (DATA[::-1].hex(), "[ENCODED FLAG]"),
        (DATA.hex(" "), "[ENCODED FLAG]"),
        (", ".join(map(hex, DATA)), "0x[ENCODED FLAG]"),
        (base64.b64encode(DATA).decode(), "[ENCODED FLAG]"),
        (base64.encodebytes(bytes(45) + DATA).decode(), "A" * 60 + "[ENCODED FLAG]\n"),
        (rf"a\n{FLAG}", r"a\n[FLAG]"),
        ("try wrong_guess, or 42, not 0x1420", "try [CANDIDATE], or [CANDIDATE], not 0x1420"),
        ("other{never_submitted}", "[CANDIDATE]"),
        ("AWAVdemo{cut_sho", "AWAV[CANDIDATE]"),
        ("The format is demo{...}", "The format is demo{...}"),
        ("if (x) { return 1; }", "if (x) { return 1; }"),
    ],
)
def test_spellings(text, masked):
    assert masker([FLAG], ["demo{wrong_guess}", "42", " "], "demo{...}")(text) == masked


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", range(3))
@pytest.mark.parametrize("after", range(3))
def test_base64_at_any_alignment(encode, before, after):
    text = encode(b"x" * (6 + before) + DATA + b"y" * (6 + after)).decode()
    left, right = masker([FLAG], [])(text).split("[ENCODED FLAG]")
    assert len(left) * 6 <= (6 + before) * 8
    assert len(right.rstrip("=")) * 6 <= (6 + after) * 8 + 4


@given(st.text("ab\"'\\/\n<é😀", min_size=1, max_size=12), st.booleans(), st.integers(0, 2))
def test_an_answer_is_hidden_however_deep_in_json(middle, ascii_only, depth):
    text = answer = f"key{middle}end"
    for _ in range(depth):
        text = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
    assert masker([], [answer])(f"say {text}!") == "say [CANDIDATE]!"


@pytest.mark.parametrize("answer", ["demo", "demo{demo}", "demo{un", "known"])
def test_an_answer_that_is_part_of_an_unknown_flag_does_not_uncover_the_rest(answer):
    assert masker([], [answer])("a demo{unknown_one} b") == "a [CANDIDATE] b"
