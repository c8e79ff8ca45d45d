"""The files being served, each analysed once and off the caller's thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

from nxrev_ghidra.errors import AnalysisFailure, DecompilerFailure, ToolError, Unsupported
from nxrev_ghidra.protocol import DecompilerEngine, Program
from nxrev_ghidra.records import ProgramSource, RawCode

T = TypeVar("T")

# A server that ran out of memory would be a fault, and the model would get another try.
# The limits are for all imports that are held. At worst, a byte of code takes 800 to analyse.
MAX_IMPORTS = 100
MAX_IMPORTED = 16 << 20
MAX_IMPORTED_CODE = 3 << 20

_MAX_FILE_SIZE = 32 << 20
_HEAD = 64
_MAX_CHOICES = 30
_WASM_MAGIC = b"\0asm"
_WASM_TOOLS = "wasm2wat, wasm-objdump, wasm-decompile"
_SHELL_TOOLS = "file, xxd, strings, objdump, python"


def in_background(work: Callable[[], T]) -> Future[T]:
    """Like an executor's submit, but the process never waits for the work when it exits."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class TargetFile:
    """One file, and its program as edited so far."""

    def __init__(
        self, engine: DecompilerEngine, head: ProgramSource, size: int, read: Callable[[], bytes]
    ) -> None:
        """`head` holds only the file's first bytes."""
        self.name, self.size, self.is_import = head.name, size, head.code_limit is not None
        self.code_size = 0  # until it is analysed
        self.is_binary = head.raw is not None or engine.recognises(head.content)
        self._is_wasm = head.content.startswith(_WASM_MAGIC)
        self._engine, self._head, self._read = engine, head, read
        self._lock = threading.RLock()
        self._latest: Future[Program] | None = None  # the analysis, then each edit in turn

    @classmethod
    def served(cls, engine: DecompilerEngine, name: str, path: Path) -> Self:
        with path.open("rb") as file:
            head = ProgramSource(name, file.read(_HEAD))
        return cls(engine, head, path.stat().st_size, path.read_bytes)

    def start_analysis(self) -> Future[Program]:
        with self._lock:
            if self._latest is None:
                self._latest = in_background(self._analyse)
            return self._latest

    def program(self, deadline: float) -> Program:
        """The program after every edit that was asked for before this call."""
        return self._await(self.start_analysis(), deadline)

    def may_load(self, deadline: float) -> bool:
        """False once its analysis has refused it."""
        try:
            return self.start_analysis().exception(max(0, deadline - time.monotonic())) is None
        except TimeoutError:
            return True

    def edit(self, change: Callable[[Program], tuple[Program, str]], deadline: float) -> str:
        """Edits take effect in the order of their arrival. One that raises changes nothing."""
        edited: Future[Program] = Future()
        with self._lock:
            before, self._latest = self.start_analysis(), edited
        try:
            program, answer = change(self._await(before, deadline))
        except BaseException:
            before.add_done_callback(lambda done: _pass_on(done, edited))
            raise
        edited.set_result(program)
        return answer

    def referral(self, reason: Unsupported) -> str:
        """The plain answer for a file that is none of ours."""
        tools = _WASM_TOOLS if self._is_wasm else _SHELL_TOOLS
        return (
            f"{self.name} ({self.size} bytes) cannot be loaded: {reason}. "
            f"Use the shell tools ({tools}) for it."
        )

    def _await(self, program: Future[Program], deadline: float) -> Program:
        try:
            return program.result(deadline - time.monotonic())
        except TimeoutError:
            message = f"to analyse {self.name} in time, and goes on. Call again."
            raise DecompilerFailure(message) from None

    def _analyse(self) -> Program:
        if not self.is_binary:
            kind = "WebAssembly" if self._is_wasm else f"not {self._engine.formats}"
            raise Unsupported(f"it is {kind}")
        if self.size > _MAX_FILE_SIZE:
            raise Unsupported(f"it is larger than {_MAX_FILE_SIZE >> 20} MiB")
        try:
            program = self._engine.open(self._head._replace(content=self._read()))
        except Unsupported:
            raise
        except Exception as error:
            logging.getLogger(__name__).exception("the analysis of %s failed", self.name)
            raise AnalysisFailure(type(error).__name__) from error
        self.code_size = sum(map(len, program.image.code))
        return program


def _pass_on(source: Future[T], destination: Future[T]) -> None:
    if error := source.exception():
        destination.set_exception(error)
    else:
        destination.set_result(source.result())


class Workspace:
    def __init__(
        self,
        engine: DecompilerEngine,
        paths: Iterable[Path],
        work: Mapping[Path, Path] | None = None,
    ) -> None:
        """A folder stands for the files under it, named by their paths from there.

        The agent may import from those folders, and from `work`: its name for a folder, and ours.
        """
        self.engine = engine
        self.import_folders = dict(work or {})
        self._served: dict[str, TargetFile] = {}
        for root in paths:
            if root.is_dir():
                self.import_folders |= dict.fromkeys([root.resolve(), root.absolute()], root)
            for path in sorted(filter(Path.is_file, root.rglob("*"))) if root.is_dir() else [root]:
                name = path.name if path == root else path.relative_to(root).as_posix()
                if name in self._served:
                    name = path.absolute().as_posix()
                name = _printable(name)
                self._served[name] = TargetFile.served(engine, name, path)
        # Replaced, never changed, so that other threads can read it without the lock.
        self._imports: dict[Path, TargetFile] = {}
        self._import_lock = threading.Lock()
        self._last_import: list[Future[Program]] = []  # its analysis

    @property
    def _targets(self) -> dict[str, TargetFile]:
        return self._served | {target.name: target for target in self._imports.values()}

    @property
    def _binaries(self) -> list[TargetFile]:
        return [target for target in self._targets.values() if target.is_binary]

    @property
    def targets(self) -> list[TargetFile]:
        """Every file, the binaries first."""
        return sorted(self._targets.values(), key=lambda target: not target.is_binary)

    def warm_up(self) -> None:
        """Analyse a lone binary while the model thinks. Of several, most are never asked for."""
        if len(self._binaries) == 1:
            self._binaries[0].start_analysis()

    def get_ready(self) -> None:
        """Raise, with the reason, unless an attempt can start."""
        self.engine.self_check()
        for target in self._binaries if self.engine.is_slow else ():
            if isinstance(error := target.start_analysis().exception(), AnalysisFailure):
                raise DecompilerFailure(f"on {target.name}: {error}")

    def has_header(self, content: bytes) -> bool:
        """Whether it is in a format of its own, and so most likely no raw code."""
        return content.startswith(_WASM_MAGIC) or self.engine.recognises(content[:_HEAD])

    def add_import(
        self, path: Path, content: bytes, raw: RawCode | None, deadline: float
    ) -> TargetFile:
        """Start the analysis of what was read at `path`. It replaces an earlier import of that."""
        with self._import_lock:
            # One at a time, or analyses that were replaced could pile up.
            if wait(self._last_import, deadline - time.monotonic()).not_done:
                raise ToolError("The last import is still being analysed. Call again.")
            others = {at: target for at, target in self._imports.items() if at != path}
            held = sum(target.size for target in others.values())
            if len(others) >= MAX_IMPORTS or held + len(content) > MAX_IMPORTED:
                raise ToolError(
                    f"Imports are limited to {MAX_IMPORTS} files and {MAX_IMPORTED >> 20} MiB "
                    "together. Write this over a file that you imported, and import that again."
                )
            room = MAX_IMPORTED_CODE - sum(target.code_size for target in others.values())
            head = ProgramSource(self._name_for(path), content[:_HEAD], raw, room)
            target = TargetFile(self.engine, head, len(content), lambda: content)
            self._imports = others | {path: target}
            self._last_import = [target.start_analysis()]
            return target

    def drop_import(self, target: TargetFile) -> None:
        with self._import_lock:
            self._imports = {at: kept for at, kept in self._imports.items() if kept is not target}

    def _name_for(self, path: Path) -> str:
        """The file's name, or its whole path if another program answers to that name."""
        if earlier := self._imports.get(path):
            return earlier.name
        taken = {Path(target.name).name for target in self._binaries}
        name = _printable(path.name)
        return _printable(str(path)) if name in taken else name

    def choose(self, name: str | None, deadline: float = 0) -> TargetFile:
        """Find a file by its name, any path that ends in its name, or an unambiguous base name."""
        # An import leaves the default as it was.
        own = [target for target in self._binaries if not target.is_import] or self._binaries
        if name is None:
            matches = own or list(self._targets.values())[:1]
        else:
            parts = Path(name).parts
            for start in range(len(parts)):
                if target := self._targets.get(Path(*parts[start:]).as_posix()):
                    return target
            base = Path(name).name.lower()
            matches = [t for t in self._targets.values() if Path(t.name).name.lower() == base]
            if not matches and name == "default":  # mecha_ghidra's name for its one program
                matches = own
        if len(matches) > 1 and name in (None, "default"):
            loading = (target for target in matches if target.may_load(deadline))
            matches = list(islice(loading, 2))
        if len(matches) == 1:
            return matches[0]
        problem = "Say which file" if name is None else f"No single file is named {name!r}"
        names = [target.name for target in self._binaries or self._targets.values()]
        choices = ", ".join(names[:_MAX_CHOICES]) + ", ..." * (len(names) > _MAX_CHOICES)
        raise ToolError(f"{problem}. Set target to one of: {choices or '(there are no files)'}")


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name)
