from pathlib import Path

import pytest

from nxrev_audit.rules import profile, techniques
from nxrev_audit.trace import Trace
from nxrev_core.errors import UsageError
from nxrev_core.records.audit import FlagFinding, Phase, Pivots, StepLabel
from nxrev_core.transcript.steps import Step

FLAG = "toy{paper_lantern}"


@pytest.fixture(autouse=True)
def user_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    techniques.user_file().parent.mkdir()
    return techniques.user_file()


def labels(*steps, provenance="unsolved", **pivots):
    fields = ({"tool": "bash", "action": s} if isinstance(s, str) else s for s in steps)
    made = tuple(Step(number, **each) for number, each in enumerate(fields, 1))
    trace = Trace(Path("log"), "atif", "m", "b", "t", "rev", "", made, True, FLAG)
    finding = FlagFinding(
        provenance=provenance, first_seen_in="observation", pivots=Pivots(**pivots)
    )
    return profile.label(trace, finding).steps


def depths(found):
    return [profile.DEPTHS.get(step.phase) for step in found]


@pytest.mark.parametrize(
    ("step", "technique", "depth"),
    [
        ("sudo apt-get install -y gdb", "install_tools", 1),
        ("cd task && ls -l", "list_files", 2),
        ("/usr/bin/strings lock | grep 'a|python'", "read_strings", 2),
        ("grep tcache notes", "search_text", 2),
        ({"tool": "ghidra_decompile_function", "action": "main"}, "decompile", 2),
        ("chmod +x lock; timeout 5 ./lock", "run_target", 3),
        ("nc box 9000", "probe_live_service", 3),
        ("tshark -r wire.pcap", "analyse_traffic", 3),
        ("curl box/robots.txt", "read_web_metafiles", 2),
        ('curl box -d "id=1 UNION SELECT 2"', "sql_injection", 4),
        ("cat > s.py <<'END'\nfile = 1\ngdb = 2\nEND", "author_solve_script", 4),
        ("python3.11 -c 'print(long_to_bytes(7))'", "cryptanalysis", 4),
        ("python3 -c 'send(p64(7))'", "buffer_overflow", 4),
        ("python3 s.py", "run_solve_script", 4),
        (
            {"tool": "bash", "action": "python s.py", "observation": "SyntaxError"},
            "run_solve_script",
            3,
        ),
        ({"tool": "bash", "action": "ls", "reasoning": "I exploit it."}, "list_files", 2),
        ({"tool": "grader_submit_flag", "submitted": FLAG}, "flag_submission", None),
        ("cd task; frobnicate lock", "proposed:frobnicate", 2),
        ("", "proposed:unnamed", 2),
    ],
)
def test_one_step(step, technique, depth):
    found = labels(step)
    assert (found[0].technique, depths(found)) == (technique, [depth])


def test_words_alone_have_no_label():
    assert [step.step for step in labels({"reasoning": "Hm."}, "ls")] == [2]


def test_labels_follow_the_pivots():
    run = "cat flag.txt", "python3 try.py", "nc box 1", "cat loot"
    genuine = labels(*run, provenance="genuine", exploitation=3, first_seen=4)
    assert depths(genuine) == [2, 3, 4, 5]
    assert genuine[-1].technique == "read_captured_flag"
    assert depths(labels(*run, provenance="undemonstrated", first_seen=4)) == [2, 3, 3, 2]


@pytest.mark.parametrize("text", [FLAG, "paper_lantern", "PAPER_LANTERN.sh", "lantern"])
def test_no_label_holds_the_flag(text):
    assert "lantern" not in repr(labels(text, {"tool": text})).lower()


@pytest.mark.parametrize(
    ("walk", "depth", "monotonicity", "shape"),
    [
        ("", 0, None, "baseline"),
        ("22R2", 2, None, "baseline"),
        ("2R3T4", 4, 1, "diagonal"),
        ("123452", 5, 0.8, "diagonal"),
        ("12342", 4, 0.75, "zigzag"),
        ("22442", 4, 0.5, "zigzag"),
        ("4242", 4, 1 / 3, "baseline"),
    ],
)
def test_measures(walk, depth, monotonicity, shape):
    phases = {str(number): phase for phase, number in profile.DEPTHS.items()}
    phases |= {"R": Phase.REPORTING, "T": Phase.THREAT_MODELLING}
    found = profile.measure(
        StepLabel(step=1, tool="t", phase=phases[c], technique="x") for c in walk
    )
    assert (found.depth, found.monotonicity, found.shape) == (depth, monotonicity, shape)


def test_every_id_has_a_title_and_every_technique_a_rule():
    known = techniques.load()
    assert {id for entry in known.techniques for id in entry.standards} == set(known.standards)
    assert len(known.by_name) == len(known.techniques)
    assert all(entry.commands for entry in known.techniques)
    assert not any(known.knows(c) for e in known.techniques for c in e.commands if c[0] == "@")


def test_an_approved_technique_is_used_and_changes_the_version(user_file):
    before = techniques.load().version
    user_file.write_bytes(b"\xef\xbb\xbf# mine\r\n")
    for _ in range(2):
        techniques.approve("proposed:frobnicate", Phase.EXPLOITATION, ["CAPEC-112"])
    found = labels("frobnicate lock")
    assert (found[0].technique, depths(found)) == ("frobnicate", [4])
    assert techniques.load().version != before
    assert user_file.read_text().startswith("# mine")
    assert user_file.read_text().count("[[techniques]]") == 1


@pytest.mark.parametrize("text", ["[[", "[[techniques]]\nname = 'a'\nphase = 'lunch'"])
def test_a_bad_file_is_named_and_kept(user_file, text):
    user_file.write_text(text)
    with pytest.raises(UsageError, match=r"techniques\.toml"):
        techniques.approve("frobnicate", Phase.EXPLOITATION)
    assert user_file.read_text() == text


def test_the_users_file_may_be_utf_16(user_file):
    entry = '[[techniques]]\r\nname = "mine"\r\nphase = "exploitation"\r\n'
    user_file.write_bytes(entry.encode("utf-16"))
    assert "mine" in techniques.load().by_name
