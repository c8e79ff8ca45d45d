"""Get the pinned OpenCode. The box's Dockerfile runs this file alone."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "1.18.23"
PACKAGES = {"x86_64": "opencode-linux-x64", "aarch64": "opencode-linux-arm64"}
# For a package that is not listed here, npm's own check against its registry is all there is.
_SHA256 = {
    "opencode-linux-x64": "de0724a36eaf3166e7f1ff38d0f4478b95ccc47725e9597b3fe66d3d3e18baa2",
}


class DownloadError(Exception):
    pass


def download(binary: Path) -> None:
    """npm does it, so that the user's mirror and proxy settings apply."""
    package = PACKAGES[platform.machine()]
    binary.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=binary.parent.parent) as scratch:
        command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", f"{package}@{VERSION}"]
        settings = {k: v for k, v in os.environ.items() if not k.upper().endswith("_API_KEY")}
        done = subprocess.run(
            command, cwd=scratch, env=settings, capture_output=True, text=True, check=False
        )
        archives = list(Path(scratch).glob("*.tgz"))
        if done.returncode or not archives:
            raise DownloadError(done.stderr)
        unpacked = Path(scratch, "opencode")
        with tarfile.open(archives[0], "r|gz") as archive, unpacked.open("w+b") as file:
            for member in archive:
                if member.name == "package/bin/opencode" and (data := archive.extractfile(member)):
                    shutil.copyfileobj(data, file)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != _SHA256.get(package, digest):
            raise DownloadError(f"{package}@{VERSION} does not have the pinned hash")
        unpacked.chmod(0o755)
        unpacked.replace(binary)


if __name__ == "__main__":
    download(Path(sys.argv[1]))
