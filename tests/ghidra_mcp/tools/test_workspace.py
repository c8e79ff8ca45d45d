import pytest

from nxrev_ghidra.errors import AnalysisFailure, DecompilerFailure, Unsupported
from nxrev_ghidra.tools.workspace import Workspace


class SlowEngine:
    """It refuses each file in the way that the file's name says."""

    is_slow = True

    def __init__(self):
        self.opened = []

    def self_check(self):
        pass

    def recognises(self, head):
        return head == b"program"

    def open(self, source):
        self.opened.append(source.name)
        errors = {"slow": AnalysisFailure("it took too long"), "crash": MemoryError()}
        raise errors.get(source.name, Unsupported("no such processor"))


@pytest.mark.parametrize(("name", "cause"), [("slow", "too long"), ("crash", "MemoryError")])
def test_a_failed_analysis_stops_the_start_and_an_unknown_program_does_not(tmp_path, name, cause):
    for file, content in {"a": "program", "b": "program", "notes": "text"}.items():
        (tmp_path / file).write_text(content)
    Workspace(engine := SlowEngine(), [tmp_path]).get_ready()
    assert engine.opened == ["a", "b"]
    (tmp_path / name).write_text("program")
    with pytest.raises(DecompilerFailure, match=f"on {name}: its analysis broke off .*{cause}"):
        Workspace(SlowEngine(), [tmp_path]).get_ready()
