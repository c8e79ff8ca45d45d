"""The child process: Ghidra's decompiler console, driven through libreoxide's unofficial symbols.

Nothing else knows those symbols. It is run as a script and imports the standard library alone.

Arguments: the parent's pid, the library, the SLEIGH folder, the language, the size of memory,
then ADDRESS:LENGTH for each piece of memory. Standard input: the pieces, then console commands.
Standard output: for each command a prompt, its echo on one line, and its reply.
"""

import ctypes
import mmap
import os
import resource
import signal
import sys
from typing import Any

PROMPT = b"\x01"

_HEAP_LIMIT = 2 << 30
_MAP_NORESERVE = 0x4000
_PR_SET_PDEATHSIG = 1
_CONSOLE_SIZE = 4096  # more than sizeof(IfaceTerm)
_COMMAND_SIZE = 32  # pointers; more than sizeof(IfcCallFixup)
_ARCHITECTURE_FIELD = 2  # IfaceDecompData::conf, counted in pointers


def _confine(parent: int, memory_size: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit("the server is gone")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (memory_size + _HEAP_LIMIT,) * 2)


def _read_memory(size: int, pieces: list[str]) -> mmap.mmap:
    """The library wants one block in which offset equals address. Untouched pages cost nothing."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    for piece in pieces:
        start, length = map(int, piece.split(":"))
        rest = memoryview(memory)[start : start + length]
        while rest:  # unbuffered: what follows is for the console to read
            count = os.readv(0, [rest])
            if not count:
                sys.exit("the image was cut short")
            rest = rest[count:]
    return memory


def _run_console(path: str, specifications: str, language: str, memory: mmap.mmap) -> None:
    library = ctypes.CDLL(path)

    def variable(symbol: str) -> Any:
        return ctypes.byref(ctypes.c_char.in_dll(library, symbol))

    def string(text: bytes) -> Any:
        result = ctypes.byref(ctypes.c_void_p())
        library["_ZNSsC1EPKcRKSaIcE"](result, text, ctypes.create_string_buffer(8))
        return result

    # First, or the library looks for the ReOxide daemon.
    library["_ZN6ghidra7ReOxide21disableInitializationEv"](variable("_ZN6ghidra9g_reoxideE"))
    library["reoxide_decomp_init"](os.fsencode(specifications), 0)
    handle = (ctypes.c_void_p * 3)()
    block = ctypes.byref(ctypes.c_char.from_buffer(memory))
    size = ctypes.c_size_t(len(memory))
    if library["reoxide_decomp_raw_open_in_memory"](language.encode(), block, size, handle):
        sys.exit(f"cannot open {language}")

    console = ctypes.create_string_buffer(_CONSOLE_SIZE)
    streams = variable("_ZSt3cin"), variable("_ZSt4cout")
    library["_ZN6ghidra9IfaceTermC1ERKSsRSiRSo"](console, string(PROMPT), *streams)
    library["_ZN6ghidra15IfaceCapability19registerAllCommandsEPNS_11IfaceStatusE"](console)
    # The console cannot tell `fixup call` from `fixup callother`, so it gets a second name.
    command = (ctypes.c_void_p * _COMMAND_SIZE)()
    methods = ctypes.c_void_p.in_dll(library, "_ZTVN6ghidra12IfcCallFixupE")
    command[0] = ctypes.addressof(methods) + 2 * ctypes.sizeof(methods)
    register = library["_ZN6ghidra11IfaceStatus11registerComEPNS_12IfaceCommandEPKcS4_S4_S4_S4_"]
    register(console, command, b"fixup", b"define", None, None, None)
    get_data = library["_ZNK6ghidra11IfaceStatus7getDataERKSs"]
    get_data.restype = ctypes.POINTER(ctypes.c_void_p)
    get_data(console, string(b"decompile"))[_ARCHITECTURE_FIELD] = handle[0]
    library["_ZN6ghidra8mainloopEPNS_11IfaceStatusE"](console)


def _main(parent: str, path: str, specs: str, language: str, size: str, *pieces: str) -> None:
    _confine(int(parent), int(size))
    _run_console(path, specs, language, _read_memory(int(size), list(pieces)))
    os._exit(0)  # the library's destructors expect a set-up that we skipped


if __name__ == "__main__":
    _main(*sys.argv[1:])
