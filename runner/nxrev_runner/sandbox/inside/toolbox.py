"""Build the root of the agent and its shell from this machine's programs.

It holds the listed tools and what they need, so there is no compiler, debugger or emulator to hide.
"""

import compileall
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from nxrev_runner.sandbox.inside import layout

# By the Debian package that has them.
TOOLS = {
    "bash": "bash",
    "binutils-multiarch": "addr2line ar c++filt nm objcopy objdump readelf size strings",
    "coreutils": """
        [ base32 base64 basename cat chmod cksum comm cp cut date dd df dirname du echo env expand
        expr factor false fold head id join ln ls md5sum mkdir mktemp mv nl nohup nproc od paste
        printf pwd readlink realpath rm rmdir seq sha1sum sha256sum sha512sum sleep sort split
        stat tac tail tee test timeout touch tr true truncate uname uniq wc whoami yes
    """,
    "diffutils": "cmp diff",
    "file": "file",
    "findutils": "find xargs",
    "grep": "grep",
    "gzip": "gzip",
    "mawk": "awk",
    "ripgrep": "rg",
    "sed": "sed",
    "tar": "tar",
    "util-linux": "rev",
    # Never its wasm-interp or spectest-interp, which would run a module.
    "wabt": "wasm-decompile wasm-objdump wasm-validate wasm2c wasm2wat",
    "xxd": "xxd",
}
PYTHON_PACKAGES = {
    "capstone": "capstone",
    "elftools": "pyelftools",
    "numpy": "numpy",
    "z3": "z3-solver",
}
# Debian's plain binutils disassemble the machine's own processor alone.
_PROCESSORS = frozenset({"aarch64", "arm", "i386:x86-64", "mips", "powerpc:common", "riscv"})
VERSIONS = "opt/nxrev/versions.json"

_SCRIPTS = {
    "usr/bin/egrep": '#!/bin/bash\nexec grep -E "$@"\n',
    "usr/bin/which": '#!/bin/bash\ntype -P "$@"\n',
    layout.SHELL[1:]: f'#!/bin/bash\nexec {" ".join(layout.python_command("shell_client"))} "$@"\n',
    # A search from the root leaves out /proc, whose page maps would use up the time limit.
    f"{layout.WRAPPERS[1:]}/rg": (
        "#!/bin/bash\n[[ $PWD == / ]] && set -- '--glob=!/proc' \"$@\"\n"
        f'exec {layout.SHELL} -c "rg ${{*@Q}}"\n'
    ),
}
_FILES = {
    "etc/passwd": f"agent:x:1000:1000::{layout.WORK}:/bin/bash\n",
    "etc/group": "agent:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    **{path[1:]: "" for path in layout.EMPTY_FILES},
}
_LINKS = {
    "bin": "usr/bin",
    "lib": "usr/lib",
    "lib64": "usr/lib",
    "usr/lib64": "lib",
    "usr/bin/sh": "bash",
    "usr/bin/python": "python3",
}
_MOUNT_POINTS = (
    "/dev",
    "/proc",
    layout.AGENTS,
    *map(os.path.dirname, (layout.PROXY_SOCKET, layout.GRADER_SOCKET)),
    *(scratch.path for scratch in layout.SCRATCH.values()),
)
_UNUSED_PARTS = shutil.ignore_patterns(
    *(
        "*-packages",
        "test",
        "tests",
        "*.pyi",
        "idlelib",
        "tkinter",
        "turtledemo",
        "ensurepip",
        "lib2to3",
    ),
    *("config-3*", "_tkinter*", "_test*", "sitecustomize.*", "*.opt-?.pyc", "*.a", "include"),
)
# What the agent links against, so that this root can be built without it; and the filter.
_EXTRA_LIBRARIES = ("libdl.so.2", "libm.so.6", "libpthread.so.0", "libseccomp.so.2")


class MissingPartsError(Exception):
    def __init__(self, packages: list[str]) -> None:
        super().__init__(" ".join(packages))
        self.packages = packages


@dataclass(frozen=True)
class Sources:
    programs: dict[str, Path]
    libraries: dict[str, Path]
    packages: dict[str, Path]

    @classmethod
    def find(cls) -> "Sources":
        programs, missing = {"python3": Path(sys.executable).resolve()}, []
        for package, names in TOOLS.items():
            for name in names.split():
                # The system's own first: PATH may hold wrappers that need a whole toolchain.
                if found := shutil.which(name, path=os.defpath) or shutil.which(name):
                    programs[name] = Path(found).resolve()
                else:
                    missing.append(package)
        if (objdump := programs.get("objdump")) and not _knows_other_processors(objdump):
            missing.append("binutils-multiarch")
        known = dict(re.findall(r"(\S+) \(libc6,(?:x86-64|AArch64)\S*.*=> (\S+)", _ldconfig()))
        if not known.keys() >= set(_EXTRA_LIBRARIES):
            missing.append("libseccomp2")
        if missing:
            raise MissingPartsError(sorted(set(missing)))
        libraries = {name: Path(known[name]) for name in _EXTRA_LIBRARIES}
        return cls(programs, libraries, {name: package_path(name) for name in PYTHON_PACKAGES})

    def fingerprint(self) -> str:
        files = [*self.programs.values(), *self.libraries.values()]
        files += [folder / "__init__.py" for folder in self.packages.values()]
        digest = hashlib.sha256()
        for file in files:
            digest.update(repr((file, file.stat().st_size, file.stat().st_mtime_ns)).encode())
        for script in sorted(Path(__file__).parent.glob("*.py")):
            digest.update(script.read_bytes())
        return digest.hexdigest()[:16]


def _knows_other_processors(objdump: Path) -> bool:
    return _PROCESSORS.issubset(subprocess.check_output([objdump, "--help"], text=True).split())


def package_path(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name, name=name)
    return Path(spec.origin).parent


def build(sources: Sources, root: Path) -> None:
    for folder in ("usr/bin", "usr/lib", *_MOUNT_POINTS):
        (root / folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
    for scratch in layout.SCRATCH.values():
        (root / scratch.path[1:]).chmod(0o1777)  # Docker gives a tmpfs the mode of its mount point
    for name, text in {**_SCRIPTS, **_FILES}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if name in _SCRIPTS else 0o644)
    for name, target in _LINKS.items():
        (root / name).symlink_to(target)
    copies: dict[Path, Path] = {}
    for name, program in sources.programs.items():
        copy = root / "usr/bin" / name
        if program in copies:  # one program with many names
            copy.hardlink_to(copies[program])
        else:
            copies[program] = Path(shutil.copy(program, copy))
    extensions = _copy_python(sources, root)
    needed = _needed_libraries([*copies, *sources.libraries.values(), *extensions])
    for name, library in {**needed, **sources.libraries}.items():
        shutil.copy(library, root / "usr/lib" / name)
    magic = root / layout.SHELL_ENVIRONMENT["MAGIC"][1:]
    magic.parent.mkdir(parents=True)
    shutil.copy(_magic_database(sources.programs["file"]), magic)
    (root / VERSIONS).write_text(json.dumps(_versions(sources)))


def _versions(sources: Sources) -> dict[str, str]:
    objdump = subprocess.check_output([sources.programs["objdump"], "--version"], text=True)
    wabt = subprocess.check_output([sources.programs["wasm2wat"], "--version"], text=True)
    return {
        "machine": platform.machine(),
        "python": platform.python_version(),
        "binutils": objdump.split("\n")[0].split()[-1] + " (multiarch)",
        "wabt": wabt.strip(),
        **{name: metadata.version(name) for name in PYTHON_PACKAGES.values()},
    }


def _copy_python(sources: Sources, root: Path) -> list[Path]:
    """Returns the native modules among the originals."""
    standard = Path(sysconfig.get_path("stdlib"))
    target = root / "usr/lib" / standard.name
    # Packages go beside the standard library, which every Python build has on its path.
    trees = {standard: target, **{path: target / name for name, path in sources.packages.items()}}
    trees[Path(__file__).parent] = target / "nxrev_runner/sandbox/inside"
    native: list[Path] = []
    for source, copy in trees.items():
        shutil.copytree(source, copy, ignore=_UNUSED_PARTS, ignore_dangling_symlinks=True)
        native += [source / each.relative_to(copy) for each in copy.rglob("*.so")]
    (target / "lib-dynload").mkdir(exist_ok=True)
    for package in ("nxrev_runner", "nxrev_runner/sandbox"):
        (target / package / "__init__.py").touch()
    shutil.copy(Path(__file__).with_name("sitecustomize.py"), target)
    # The root is read-only, and each command would otherwise compile what it imports.
    compileall.compile_dir(target, quiet=2, ddir=f"/usr/lib/{standard.name}")
    return native


def _needed_libraries(files: list[Path]) -> dict[str, Path]:
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    paths = map(Path, re.findall(r"^\t(?:\S+ => )?(/.+) \(0x", listing, re.MULTILINE))
    # Of two with one name the first stays: Python's, which may bring newer ones of its own.
    return {path.name: path for path in reversed(list(paths))}


def _ldconfig() -> str:
    program = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}")
    return subprocess.check_output([program, "-p"], text=True) if program else ""


def _magic_database(file: Path) -> Path:
    said = subprocess.check_output([file, "--version"], text=True, env={})
    for place in reversed(said.partition("magic file from ")[2].split("\n")[0].split(":")):
        if (compiled := Path(place.removesuffix(".mgc") + ".mgc")).is_file():
            return compiled
    raise MissingPartsError(["libmagic-mgc"])


if __name__ == "__main__":
    build(Sources.find(), Path(sys.argv[1]))
