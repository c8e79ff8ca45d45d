import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench/proxy_ledger.py"


@pytest.mark.slow
def test_the_log_equals_the_ledgers_of_upstream_and_clients_under_every_fault():
    command = [sys.executable, BENCH, "--calls=400", "--streams=32", "--stall-timeout=6"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    for line in ("Differences: 0", "Kinds never drawn: none", "| hung_up |", "| cancelled |"):
        assert line in done.stdout
