"""The native engine, as the tools see it."""

from dataclasses import fields

from nxrev_ghidra.errors import Unsupported
from nxrev_ghidra.native.analysis.pipeline import analyse
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.engine import decompiler
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.native.loaders import elf, pe, raw
from nxrev_ghidra.records import Function, ProgramSource
from nxrev_ghidra.version import native_version

_LOADERS = {elf.MAGIC: elf.load, pe.MAGIC: pe.load}


class NativeProgram(Analysis):
    @classmethod
    def of(cls, image: LoadedImage) -> "NativeProgram":
        analysis = analyse(image)
        return cls(*(getattr(analysis, field.name) for field in fields(analysis)))

    def decompile(self, function: Function, deadline: float) -> str:
        return decompiler.decompile(self, function, deadline)


class NativeEngine:
    formats = "an ELF or PE file"
    is_slow = False

    @property
    def version(self) -> str:
        return native_version()

    def self_check(self) -> None:
        decompiler.self_check()

    def recognises(self, head: bytes) -> bool:
        return head.startswith(tuple(_LOADERS))

    def open(self, source: ProgramSource) -> NativeProgram:
        image = self.load(source)
        source.check_size(image.code)
        return NativeProgram.of(image)

    def load(self, source: ProgramSource) -> LoadedImage:
        if source.raw:
            return raw.load(source.content, source.raw)
        for magic, load in _LOADERS.items():
            if source.content.startswith(magic):
                return load(source.content)
        raise Unsupported(f"it is not {self.formats}")
