"""The files being served, each analysed once and off the caller's thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from nxrev_ghidra.errors import DecompilerFailure, ToolError, Unsupported
from nxrev_ghidra.protocol import DecompilerEngine, Program

T = TypeVar("T")

_MAX_FILE_SIZE = 32 << 20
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

    def __init__(self, engine: DecompilerEngine, name: str, path: Path) -> None:
        self.name = name
        self.size = path.stat().st_size
        self._path = path
        with path.open("rb") as file:
            head = file.read(64)
        self._engine = engine
        self.is_binary = engine.recognises(head)
        self._is_wasm = head.startswith(_WASM_MAGIC)
        self._lock = threading.RLock()
        self._latest: Future[Program] | None = None  # the analysis, then each edit in turn

    def start_analysis(self) -> Future[Program]:
        with self._lock:
            if self._latest is None:
                self._latest = in_background(self._analyse)
            return self._latest

    def program(self, deadline: float) -> Program:
        """The program after every edit that was asked for before this call."""
        return self._await(self.start_analysis(), deadline)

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
            return self._engine.open(self._path)
        except Unsupported:
            raise
        except Exception as error:
            logging.getLogger(__name__).exception("the analysis of %s failed", self.name)
            raise Unsupported(f"its analysis broke off ({type(error).__name__})") from error


def _pass_on(source: Future[T], destination: Future[T]) -> None:
    if error := source.exception():
        destination.set_exception(error)
    else:
        destination.set_result(source.result())


class Workspace:
    def __init__(self, engine: DecompilerEngine, paths: Iterable[Path]) -> None:
        """A folder stands for the files under it, named by their paths from there."""
        self.engine = engine
        self._targets: dict[str, TargetFile] = {}
        for root in paths:
            for path in sorted(filter(Path.is_file, root.rglob("*"))) if root.is_dir() else [root]:
                name = path.name if path == root else path.relative_to(root).as_posix()
                if name in self._targets:
                    name = path.absolute().as_posix()
                name = "".join(letter if letter.isprintable() else "?" for letter in name)
                self._targets[name] = TargetFile(engine, name, path)
        self._binaries = [target for target in self._targets.values() if target.is_binary]

    @property
    def targets(self) -> list[TargetFile]:
        """Every file, the binaries first."""
        return sorted(self._targets.values(), key=lambda target: not target.is_binary)

    def warm_up(self) -> None:
        """Analyse a lone binary while the model thinks. Of several, most are never asked for."""
        if len(self._binaries) == 1:
            self._binaries[0].start_analysis()

    def choose(self, name: str | None) -> TargetFile:
        """Find a file by its name, any path that ends in its name, or an unambiguous base name."""
        if name is None:
            matches = self._binaries or list(self._targets.values())[:1]
        else:
            parts = Path(name).parts
            for start in range(len(parts)):
                if target := self._targets.get(Path(*parts[start:]).as_posix()):
                    return target
            base = Path(name).name.lower()
            matches = [t for t in self._targets.values() if Path(t.name).name.lower() == base]
            if not matches and name == "default":  # mecha_ghidra's name for its one program
                matches = self._binaries
        if len(matches) == 1:
            return matches[0]
        problem = "Say which file" if name is None else f"No single file is named {name!r}"
        names = [target.name for target in self._binaries or self._targets.values()]
        choices = ", ".join(names[:_MAX_CHOICES]) + ", ..." * (len(names) > _MAX_CHOICES)
        raise ToolError(f"{problem}. Set target to one of: {choices or '(there are no files)'}")
