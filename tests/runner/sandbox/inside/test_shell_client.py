import pytest

from nxrev_runner.sandbox.inside.shell_client import timeout_note


@pytest.mark.parametrize(
    ("allowed", "waited", "said"),
    [(120, None, "never started"), (120, 60, "started late"), (120, 2, ""), (0.5, None, "")],
)
def test_only_a_wait_that_mattered_invites_a_repeat(allowed, waited, said):
    assert timeout_note(allowed, waited).partition(":")[0].removeprefix("\nThe command ") == said
