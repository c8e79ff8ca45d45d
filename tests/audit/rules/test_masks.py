import base64
import codecs
from dataclasses import replace
from pathlib import Path

import pytest

from nxrev_audit.rules import masks
from nxrev_audit.rules.encodings import DecodedText
from nxrev_audit.trace import Trace
from nxrev_core.transcript.steps import Step

BODY = "qu1et_h4rb0ur_l1ghts"
DATA = BODY.encode()
SOLVED = Trace(Path("run"), "atif", None, "b", "t", "rev", "", (), True, f"test{{{BODY}}}")
FORMS = {
    "split": f"'{BODY[:9]}' + '{BODY[9:]}'",
    "one piece": BODY[4:12],
    "a short piece": f"'{BODY[:4]}'",
    "letters": " ".join(BODY),
    "lines": "\n".join(f"{at}: {letter!r}" for at, letter in enumerate(BODY)),
    "codes": str(list(DATA)),
    "a piece in hex": DATA[3:13].hex(),
    "words on the stack": "\n".join(f"v{n} = 0x{DATA[n : n + 8][::-1].hex()};" for n in (0, 8, 16)),
    "base32": base64.b32encode(DATA).decode(),
    "rot13": codecs.encode(BODY, "rot13"),
    "bits": " ".join(f"{byte:08b}" for byte in DATA),
    "keyed": ", ".join(hex(byte ^ 0x5A) for byte in DATA),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_flag_is_hidden_in_each_form_and_the_rest_stays(name):
    masked = masks.for_judges(SOLVED)(f"It printed\n{FORMS[name]}\nso the lights work.")
    assert masked.startswith("It printed") and masked.endswith("so the lights work.")
    assert "FLAG]" in masked and FORMS[name] not in masked
    assert len(DecodedText(masked).covered(DATA) - {16, 17, 18, 19}) < 8  # "ghts" is in "lights"


def test_where_no_log_gives_the_flag_a_judge_sees_the_names_of_tools_alone():
    unknown = replace(SOLVED, solved=False, flag=None, steps=(Step(1, "flag{a_decoy}"),))
    said = f"strings lock | grep swordfish; python3 -c 'print({BODY})' s w o r d"
    assert masks.for_judges(unknown)(said) == "strings … | grep …; python3 -… 'print(…)' …"
