"""Tell from their headers which of a task's programs only the full Ghidra loads.

The loaders themselves parse hostile files, so they stay in the box.
"""

import struct
from pathlib import Path
from typing import NamedTuple

_HEAD = 1 << 16
_NATIVE_ELF = (3, 62, 183)
_NATIVE_PE = 0x8664
_FULL_ELF = {
    **{2: "SPARC", 18: "SPARC", 43: "SPARC", 4: "68000", 8: "MIPS", 15: "PA-RISC"},
    **{20: "PowerPC", 21: "PowerPC", 40: "ARM", 42: "SuperH", 44: "TriCore", 83: "AVR"},
    **{94: "Xtensa", 105: "MSP430", 183: "big-endian AArch64", 243: "RISC-V", 247: "eBPF"},
    258: "LoongArch",
}
_FULL_PE = {0x14C: "32-bit x86", 0x1C0: "ARM", 0x1C4: "ARM", 0xAA64: "ARM64"}
_THIN_MACH_O = (b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe")
_FAT_MACH_O = b"\xca\xfe\xba\xbe\0\0\0"
_FIRST_JAVA_VERSION = 45  # a class file starts alike, with this where Mach-O counts its parts
_DOT_NET_ENTRY = {0x10B: 232, 0x20B: 248}  # by a PE's kind: its offset from the signature


class Executable(NamedTuple):
    kind: str  # as it ends the sentence "it is ..."
    loads_natively: bool


def identify(path: Path) -> Executable | None:
    """None for what neither engine decompiles, such as data, WebAssembly, Java or .NET."""
    with path.open("rb") as file:
        head = file.read(_HEAD)
    try:
        if head.startswith(b"\x7fELF"):
            return _elf(head)
        if head.startswith(b"MZ"):
            return _pe(head)
    except struct.error:
        return None
    is_fat = head.startswith(_FAT_MACH_O) and head[7:8] < bytes([_FIRST_JAVA_VERSION])
    return Executable("a Mach-O file", False) if is_fat or head.startswith(_THIN_MACH_O) else None


def _elf(head: bytes) -> Executable | None:
    # Like Linux, the native loader goes by the machine alone.
    if struct.unpack_from("<H", head, 18)[0] in _NATIVE_ELF:
        return Executable("an ELF file", True)
    (machine,) = struct.unpack_from(">H" if head[5] == 2 else "<H", head, 18)
    return Executable(f"an ELF for {_FULL_ELF[machine]}", False) if machine in _FULL_ELF else None


def _pe(head: bytes) -> Executable | None:
    (start,) = struct.unpack_from("<I", head, 0x3C)
    signature, machine, kind = struct.unpack_from("<4sH18xH", head, start)
    if signature != b"PE\0\0" or kind not in _DOT_NET_ENTRY:
        return None
    if any(struct.unpack_from("<II", head, start + _DOT_NET_ENTRY[kind])):
        return None
    if machine == _NATIVE_PE:
        return Executable("a PE file", True)
    return Executable(f"a PE for {_FULL_PE[machine]}", False) if machine in _FULL_PE else None
