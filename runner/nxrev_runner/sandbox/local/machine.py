"""What `local` needs from this machine, and the box's root that is built from it."""

import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from nxrev_core.storage.cache import cache_dir
from nxrev_core.text import one_line
from nxrev_runner.agents.base import Agent
from nxrev_runner.sandbox.inside import toolbox
from nxrev_runner.sandbox.local.bubblewrap import outer_sandbox

APPARMOR_OBSTACLE = "AppArmor keeps bubblewrap from making a sandbox; `nxrev doctor` prints the fix"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_UNUSED_SECONDS = 30 * 24 * 3600


def obstacle(agents: Iterable[Agent]) -> str | None:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        return f"it needs Linux on x86-64 or ARM64, not {sys.platform} on {platform.machine()}"
    if packages := _missing_packages(agents):
        return f"system packages are missing; run: {install_command(packages)}"
    command = [*outer_sandbox(bwrap()), bwrap(), "--unshare-all", "--ro-bind", "/", "/", "true"]
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    if tried.returncode == 0:
        return None
    if _APPARMOR_SWITCH.is_file() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return APPARMOR_OBSTACLE
    return (
        f"bubblewrap cannot make a sandbox ({one_line(tried.stderr, 150)}); "
        "allow unprivileged user namespaces"
    )


def apparmor_remedy() -> str:
    return f"""an administrator can allow it, for every use of bubblewrap on this machine:

sudo tee /etc/apparmor.d/nxrev-bwrap <<'END'
abi <abi/4.0>,
include <tunables/global>
profile nxrev-bwrap "{Path(bwrap()).resolve()}" flags=(unconfined) {{
  userns,
}}
END
sudo apparmor_parser --replace /etc/apparmor.d/nxrev-bwrap
"""


def bwrap() -> str:
    return shutil.which("bwrap") or ""


def _missing_packages(agents: Iterable[Agent]) -> list[str]:
    packages = [] if bwrap() else ["bubblewrap"]
    packages += [name for agent in agents for name in agent.missing_packages()]
    try:
        toolbox.Sources.find()
    except toolbox.MissingPartsError as error:
        packages += error.packages
    return packages


def install_command(packages: list[str]) -> str:
    names = " ".join(packages)
    if shutil.which("apt-get"):
        return f"sudo apt-get update && sudo apt-get install -y --no-install-recommends {names}"
    return f"your package manager's install command for {names}"


def ensure_toolbox(say: Callable[[str], None]) -> Path:
    sources = toolbox.Sources.find()
    root = cache_dir() / "toolbox" / sources.fingerprint()
    if root.is_dir():
        with suppress(OSError):
            root.touch()
        return root
    say("assembling the agent's tools")
    root.parent.mkdir(parents=True, exist_ok=True)
    for old in root.parent.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(old)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        toolbox.build(sources, Path(scratch, "root"))
        try:
            Path(scratch, "root").rename(root)
        except OSError:
            if not root.is_dir():  # else another command was quicker
                raise
    return root
