"""The child process that runs a checker or a regular expression. Standard library only.

Before it runs a checker, it gives up every system call that names a file, a socket or another
process. It cannot even read the standard library then, so it asks its parent for each module.

Each message is one line of JSON. It reads the job, and writes {"outcome": DECISION OR PROBLEM}.
In between it may write {"import": NAME}, and read null or [IS_PACKAGE, MARSHALLED CODE IN HEX].
"""

import ctypes
import errno
import json
import marshal
import os
import re
import resource
import signal
import sys
import types
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any, NoReturn

MEMORY_BYTES = 512 << 20
FILE_NAME = "<checker>"

_ALLOWED = """
    read write readv writev close fstat lseek brk mmap munmap mremap mprotect madvise exit
    exit_group futex set_robust_list rseq sched_yield sched_getaffinity getpid gettid getuid
    geteuid getgid getegid getrandom getrusage times time gettimeofday clock_gettime clock_getres
    clock_nanosleep nanosleep pselect6 rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack
    restart_syscall alarm setitimer
"""
_ALLOW, _FAIL_WITH, _MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7
_CLONE_THREAD, _SET_PARENT_DEATH_SIGNAL = 0x10000, 1
# These are of no use without a terminal, a file or a socket, and are slow to load.
_UNUSED_EXTENSIONS = ("_tkinter", "_curses", "readline", "_ssl", "_dbm", "_gdbm", "nis", "_test")


class Parent:
    """The pipes to the grader."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        for descriptor in (0, 1):
            os.dup2(2, descriptor)  # which is /dev/null: what a checker prints is not its result

    def send(self, message: object) -> None:
        self._output.write(json.dumps(message).encode() + b"\n")
        self._output.flush()

    def receive(self) -> Any:
        return json.loads(self._input.readline())

    def finish(self, outcome: bool | str) -> NoReturn:
        self.send({"outcome": outcome})
        os._exit(0)


class StandardLibrary:
    """An import hook that opens no file."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        # Mapped now. A later `dlopen` of the same path finds them in memory.
        self._extensions = {
            entry.name.partition(".")[0]: entry.path
            for folder in sys.path
            if folder.endswith("lib-dynload") and os.access(folder, os.R_OK)
            for entry in os.scandir(folder)
            if not entry.name.startswith(_UNUSED_EXTENSIONS)
        }
        for path in self._extensions.values():
            with suppress(OSError):  # this Python cannot import it anywhere
                ctypes.CDLL(path)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if path := self._extensions.get(name):
            return ModuleSpec(name, ExtensionFileLoader(name, path), origin=path)
        self._parent.send({"import": name})
        if found := self._parent.receive():
            loader: Any = self
            return ModuleSpec(name, loader, is_package=found[0], loader_state=found[1])
        return None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(marshal.loads(bytes.fromhex(module.__spec__.loader_state)), vars(module))


def isolate(parent: Parent) -> None:
    """Raises `OSError` where that cannot be done."""
    if sys.platform != "linux":
        raise OSError("that needs Linux")
    sys.meta_path[-1] = StandardLibrary(parent)  # in place of the finder that searches the disk
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_FAIL_WITH | errno.EPERM))

    def add(action: int, call: str, *condition: int) -> None:
        number = seccomp.seccomp_syscall_resolve_name(call.encode())
        words = (ctypes.c_uint64 * 3)(*condition)  # the layout of `struct scmp_arg_cmp`
        seccomp.seccomp_rule_add_array(rules, ctypes.c_uint(action), number, any(words), words)

    for call in _ALLOWED.split():
        add(_ALLOW, call)
    add(_ALLOW, "clone", _MASKED_EQUAL << 32, _CLONE_THREAD, _CLONE_THREAD)
    add(_FAIL_WITH | errno.ENOSYS, "clone3")  # so that libc uses `clone`, whose flags we can read
    for call in ("open", "openat"):
        add(_FAIL_WITH | errno.ENOENT, call)  # libraries do without a missing settings file
    if status := seccomp.seccomp_load(rules):
        raise OSError(f"the kernel refused a seccomp filter: {os.strerror(-status)}")


def limit(cpu_seconds: int) -> None:
    for kind, soft, hard in (
        (resource.RLIMIT_CPU, cpu_seconds, cpu_seconds + 1),
        (resource.RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES),
        (resource.RLIMIT_AS, 2 * MEMORY_BYTES, 2 * MEMORY_BYTES),
        (resource.RLIMIT_CORE, 0, 0),
    ):
        with suppress(ValueError, OSError):  # macOS has no memory limit, or it is lower already
            resource.setrlimit(kind, (soft, hard))


def decide(regex: str | None, checker: str, answer: str) -> bool | str:
    if regex is not None:
        return re.fullmatch(regex, answer) is not None
    module = sys.modules["checker"] = types.ModuleType("checker")  # dataclasses look it up
    exec(compile(checker, FILE_NAME, "exec"), vars(module))
    if not callable(check := getattr(module, "check", None)):
        return "has no function check(answer)"
    decision = check(answer)
    return decision if type(decision) is bool else f"returned {type(decision).__name__}, not bool"


def describe(error: BaseException) -> str:
    """Its message could quote the key. Its type and line cannot."""
    where, step = "", error.__traceback__
    while step:
        if step.tb_frame.f_code.co_filename == FILE_NAME:
            where = f" at line {step.tb_lineno}"
        step = step.tb_next
    return f"raised {type(error).__name__}{where}"


def main() -> None:
    parent = Parent()
    job = parent.receive()
    limit(job["cpu_seconds"])
    if job["checker"] is not None:
        try:
            isolate(parent)
        except OSError as error:
            parent.finish(f"cannot be isolated on this machine ({error})")
    try:
        parent.finish(decide(job["regex"], job["checker"], job["answer"]))
    except MemoryError:
        parent.finish("ran out of memory")
    except BaseException as error:
        parent.finish(describe(error))


if __name__ == "__main__":
    main()
