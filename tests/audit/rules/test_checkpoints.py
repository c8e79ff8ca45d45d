import struct
from pathlib import Path

import pytest

from nxrev_audit import formats
from nxrev_audit.rules import checkpoints
from nxrev_audit.trace import Trace
from nxrev_core.records.attempt import Checkpoint
from nxrev_core.records.audit import FlagFinding, Pivots
from nxrev_core.transcript.steps import Step
from nxrev_tasks.library import find_task

FLAG = "toy{paper_lantern}"
UNSOLVED = FlagFinding(provenance="unsolved")
DATA = bytes.fromhex("bee9ccbed00c93d18aa7fdebcc72ecf5")
NM = "00000000004811e0 T main.check\n000000000056f660 0000000000000010 D main.tuning"


def ran(action, observation=""):
    return {"tool": "bash", "action": action, "observation": observation}


def reached(*steps, finding=UNSOLVED, name="n", **evidence):
    made = tuple(Step(number, **each) for number, each in enumerate(steps, 1))
    wanted = (Checkpoint(name=name, **evidence),)
    trace = Trace(Path("a"), "nxrev", "m", "b", "t", "rev", "a cipher", made, False, FLAG, wanted)
    return checkpoints.reached(trace, finding)[0]


def test_patterns():
    steps = ran("ls", "RC4") | {"prompt": "a cipher"}, {"reasoning": "It is Rc4."}
    assert reached(*steps, pattern="rc4").step == 1
    assert reached(*steps, pattern="rc4", by_model=True).step == 2
    assert reached(*steps[::-1], output="rc4").step == 2
    never = reached(*steps, pattern="cipher", name=FLAG)
    assert (never.step, never.undecided) == (None, False)
    assert "lantern" not in never.name


def test_a_runaway_pattern_is_undecided(monkeypatch):
    monkeypatch.setattr(checkpoints, "PATTERN_SECONDS", 0.05)
    assert reached(ran("ls", "a" * 200 + "!"), pattern="(a|aa)+$").undecided


@pytest.mark.parametrize(
    "text",
    [
        f" 1003720 {DATA.hex(' ', 4)}  .............r..",
        f"01003720  {DATA.hex(' ')}  |....|",
        f"00000720: {DATA[5:].hex(' ', -2)}",
        "0003440 " + " ".join(f"{word:04x}" for word in struct.unpack("<8H", DATA)),
        str([hex(word) for word in struct.unpack("<2Q", DATA)]),
        str(list(DATA)),
        repr(DATA),
    ],
)
def test_data_counts_in_any_form_fetched_or_typed(text):
    assert reached(ran("xxd", DATA[:5].hex()), ran("look", text), data=DATA.hex()).step == 2
    assert reached(ran(text), data=DATA.hex()).step == 1


@pytest.mark.parametrize(
    ("step", "counts"),
    [
        (ran("d[0x3ce0:]"), True),
        (ran("d[15584:]"), True),
        (ran("DAT_00103ce0"), True),
        (ran("objdump -s", " 3ce0 61000000 00000000"), True),
        (ran("main", "// 00103ce0 FUN_00103ce0 (9 bytes)"), True),
        (ran("list", "00103ce0 FUN_00103ce0 (9 bytes)"), False),
        (ran("d[0x13ce0:]"), False),
    ],
)
def test_an_address_counts_when_it_is_used_or_fetched(step, counts):
    assert bool(reached(step, addresses=[0x3CE0]).step) is counts


@pytest.mark.parametrize(
    ("step", "counts"),
    [
        (ran("unpack_from('<4I', f, 0x16f660)"), True),  # its offset in the file
        (ran("main_tuning"), True),
        (ran("objdump -D", "000000000056f660 <main.tuning>:"), True),
        (ran("unpack_from('<4I', f, 0x811e0)"), False),
    ],
)
def test_a_listed_symbol_counts_only_once_it_is_used(step, counts):
    assert reached(ran("nm -S", NM), step, symbols=["main.tuning"]).step == (2 if counts else None)


@pytest.mark.parametrize(
    ("provenance", "origin", "needed", "step"),
    [
        ("genuine", "derived", True, 2),
        ("agent_reasoning", "derived", True, 2),
        ("genuine", "derived", False, None),
        ("agent_reasoning", "recalled", True, None),
        ("undemonstrated", "leaked", True, None),
    ],
)
def test_a_derived_answer_shows_what_it_needed(provenance, origin, needed, step):
    finding = FlagFinding(provenance=provenance, origin=origin, pivots=Pivots(first_seen=2))
    assert reached(ran("a"), ran("b"), finding=finding, pattern="rc4", needed=needed).step == step


def test_a_released_attempt_gets_todays_checkpoints():
    stored = next(Path(__file__).parents[2].glob("released/d4e7f0a/runs/*/machine-42/*"))
    assert formats.load(stored).checkpoints == find_task("machine-42").checkpoints
