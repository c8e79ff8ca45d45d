"""Build the images. Each is tagged with a hash of what goes into it, so none is ever stale."""

import hashlib
import io
import os
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.cache import cache_dir
from nxrev_core.text import one_line
from nxrev_runner.sandbox.docker.engine import Engine, client_environment
from nxrev_runner.sandbox.inside.toolbox import package_path

NAMES = ("proxy", "grader", "ghidra_mcp", "runner")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def recipes() -> Path:
    """The folder with compose.yaml and the Dockerfiles: the checkout, or the wheel's copy."""
    package = package_path("nxrev_runner")
    checkout = package.parents[1]
    return checkout if (checkout / "compose.yaml").is_file() else package.parent / "nxrev_recipes"


@dataclass(frozen=True)
class Image:
    name: str
    platform: str
    context: dict[str, bytes]

    @classmethod
    def describe(cls, name: str, engine: Engine) -> "Image":
        emulated = os.environ.get("NXREV_GHIDRA_PLATFORM") if name == "ghidra_mcp" else None
        dockerfile = (recipes() / name / "Dockerfile").read_bytes()
        sources = re.findall(r"(?m)^COPY ([^-\s]\S*)", dockerfile.decode())
        files = {path: file.read_bytes() for source in sources for path, file in _files(source)}
        return cls(name, emulated or engine.platform, {"Dockerfile": dockerfile, **files})

    @property
    def tag(self) -> str:
        made_of = (self.platform, _base_image(), sorted(self.context.items()))
        return f"nxrev-{self.name}:{hashlib.sha256(repr(made_of).encode()).hexdigest()[:16]}"

    def ensure(self, engine: Engine, say: Callable[[str], None]) -> None:
        if engine.api.images(self.tag, quiet=True):
            return
        log = cache_dir() / f"build-{self.name}.log"
        say(f"building the {self.name} image (log: {log})")
        log.parent.mkdir(parents=True, exist_ok=True)
        command = ["docker", "build", "--force-rm", "--platform", self.platform, "--tag", self.tag]
        with log.open("wb") as file:
            status = subprocess.run(
                [*command, *_build_options(), "-"],
                input=self._archive(),
                env=client_environment(),
                stdout=file,
                stderr=file,
                check=False,
            ).returncode
        if status:
            last = one_line(log.read_text(errors="replace").strip().rpartition("\n")[2], 200)
            raise UsageError(f"cannot build the {self.name} image ({last}); see {log}")

    def _archive(self) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path, content in self.context.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return packed.getvalue()


def _files(source: str) -> Iterator[tuple[str, Path]]:
    """What a COPY of `folder/package/...` or of a top-level file takes, wherever it lies."""
    _, *parts = source.split("/")
    origin = package_path(parts[0]).joinpath(*parts[1:]) if parts else recipes() / source
    for file in (origin, *sorted(origin.rglob("*"))):
        if file.is_file() and "__pycache__" not in file.parts:
            yield str(source / file.relative_to(origin)), file


def _base_image() -> str:
    return os.environ.get("NXREV_BASE_IMAGE", "")


def _build_options() -> Iterator[str]:
    if _base_image():
        yield from ("--build-arg", f"BASE_IMAGE={_base_image()}")
    if network := os.environ.get("NXREV_BUILD_NETWORK"):
        yield from ("--network", network)
    for name in (*_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES)):
        if name in os.environ:
            yield from ("--build-arg", name)
