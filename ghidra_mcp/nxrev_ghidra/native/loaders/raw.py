"""Load bare machine code, which starts at its first byte."""

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.arch import aarch64, x86
from nxrev_ghidra.native.image import (
    LINUX_AARCH64,
    LINUX_X86_32,
    LINUX_X86_64,
    WINDOWS_X86_64,
    LoadedImage,
    Mapped,
    Processor,
    map_segments,
)
from nxrev_ghidra.records import Platform, RawCode

# Of two with one language, the first is taken unless the compiler is named.
_PROCESSORS: dict[Platform, Processor] = {
    LINUX_X86_64: x86,
    WINDOWS_X86_64: x86,
    LINUX_X86_32: x86,
    LINUX_AARCH64: aarch64,
}
_SMALL_NUMBERS = 0x10000


def load(content: bytes, raw: RawCode) -> LoadedImage:
    wanted = f"{raw.language}:".lower()
    platform = next((p for p in _PROCESSORS if f"{p.language}:".lower().startswith(wanted)), None)
    if platform is None:
        raise Unsupported("this decompiler reads raw code for x86-64, x86 and aarch64 only")
    # Writable, so that nothing which the code may change is taken for a constant.
    claim = Mapped(raw.base, len(content), 0, len(content), writable=True, executable=True)
    region = range(raw.base, raw.base + len(content))
    return LoadedImage(
        platform,
        map_segments(content, [claim], platform),
        _PROCESSORS[platform],
        relocatable=raw.base < _SMALL_NUMBERS,  # or each small number would be an address
        data=[region],
        format=f"raw code for {platform.language}",
        shift=raw.base,
        entry=raw.base,
        code=[region],
    )
