import json
import subprocess
import sys

import pytest

from nxrev_runner.sandbox.local import bubblewrap, machine, supervisor

# Ends only once the shell is gone and has been waited for, the order that misleads.
AGENT = (
    "until [ -s pid ]; do sleep 0.01; done; while [ -e /proc/$(cat pid) ]; do sleep 0.01; done;"
    "kill -9 $$"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell_status", "told"),
    [(0, "agent part ended with status -9"), (3, "shell part ended with status 3")],
)
def test_a_shell_that_leaves_quietly_is_not_blamed_for_the_agent(tmp_path, shell_status, told):
    agent = AGENT if shell_status == 0 else "sleep 600"
    scripts = {"agent": agent, "shell": f"echo $$ > pid; exit {shell_status}"}
    parts = {name: ["env", "-C", str(tmp_path), "sh", "-c", text] for name, text in scripts.items()}
    orders = json.dumps({"scratch": {}, "copies": {}, "logs": str(tmp_path), "parts": parts})
    command = [sys.executable, "-I", "-S", supervisor.__file__, orders]
    done = subprocess.run(
        [*bubblewrap.outer_sandbox(machine.bwrap()), *command], capture_output=True, text=True
    )

    assert done.stderr == f"the box's {told}\n"
