import pytest

from nxrev_core.transcript.steps import decoded


@pytest.mark.parametrize("end", ["\\", "\\u00", "\\u00 [cut]"])
def test_json_that_is_cut_in_an_escape_keeps_its_text(end):
    assert decoded('{"command": "ls\\npwd' + end) == '{"command": "ls\npwd' + end
