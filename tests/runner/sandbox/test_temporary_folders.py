import os
import subprocess
import sys
from pathlib import Path

import pytest

from nxrev_core.storage.folder import AttemptFolder, lock_folder
from nxrev_runner.sandbox.temporary_folders import socket_folder

DIES_AT_ONCE = """
import os
from nxrev_runner.sandbox.temporary_folders import socket_folder
with socket_folder() as folder:
    print(folder, flush=True)
    os._exit(0)
"""


def test_only_an_attempts_lock_follows_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(OSError), lock_folder(link):
        pass
    with AttemptFolder(link).lock() as taken:
        assert taken


def test_a_dead_commands_folder_goes_even_without_sockets_and_a_live_ones_stays():
    with socket_folder() as live:
        dead = Path(
            os.fsdecode(subprocess.check_output([sys.executable, "-c", DIES_AT_ONCE])).strip()
        )
        with socket_folder():
            assert live.is_dir()
            assert not dead.exists()
