"""A Python that has both this project and its extra `inspect`.

Inspect holds `fsspec` below what Dask would take, so it is kept out of the developer's environment
and installed into the cache on first use.
"""

import fcntl
import subprocess
import sys
import sysconfig
import venv

from nxrev_core.storage.cache import cache_dir

VERSION = "0.3.298"
FRAMES = ("pandas", "pyarrow")  # for its data frames


def python_with_inspect():
    home = cache_dir() / f"inspect-{VERSION}-frames-{sys.implementation.cache_tag}"
    python, ready = home / "bin" / "python", home / "ready"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (ready.exists() and python.exists()):
            venv.create(home, symlinks=True)
            install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
            subprocess.run([*install, f"inspect-ai=={VERSION}", *FRAMES], check=True)
            ready.touch()
        (packages,) = home.glob("lib/python*/site-packages")
        ours = sysconfig.get_path("purelib")
        (packages / "nxrev.pth").write_text(f"import site; site.addsitedir({ours!r})\n")
    return python
