"""The tool that loads what the agent has unpacked or decrypted."""

import re
from contextlib import suppress

from pydantic import Field

from nxrev_ghidra.errors import DecompilerFailure, ToolError, Unsupported
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import RawCode
from nxrev_ghidra.tools import listing, overview
from nxrev_ghidra.tools.calls import DecompilerTool, Place, Text
from nxrev_ghidra.tools.paging import page
from nxrev_ghidra.tools.safe_read import read_inside
from nxrev_ghidra.tools.workspace import MAX_IMPORTED, TargetFile, Workspace

DEFAULT_BASE = 0x100000
_LISTED_FUNCTIONS = 20
_X86_64 = "x86:LE:64:default"
# Ghidra's id of a language: the names that people use for it, without `-` and `_`.
_NAMES = {
    _X86_64: "x8664 x64 amd64 i386:x8664 x86:le:64",
    "x86:LE:32:default": "x86 x8632 i386 i686 ia32 x86:le:32",
    "AARCH64:LE:64:v8A": "aarch64 arm64 aarch64:le:64",
    "ARM:LE:32:v8": "arm arm32 armv7",
    "ARM:LE:32:v8T": "thumb",
    "MIPS:BE:32:default": "mips mips32",
    "MIPS:LE:32:default": "mipsel",
    "MIPS:BE:64:default": "mips64",
    "MIPS:LE:64:default": "mips64el",
    "RISCV:LE:64:default": "riscv riscv64 rv64",
    "RISCV:LE:32:default": "riscv32 rv32",
    "PowerPC:BE:32:default": "powerpc ppc",
    "PowerPC:BE:64:default": "powerpc64 ppc64",
}
_LANGUAGES = {name: language for language, names in _NAMES.items() for name in names.split()}


class ImportProgram(DecompilerTool):
    """Load a file that you wrote, such as unpacked or decrypted code, as a new target named as
    the file is. Importing it again replaces it. Any file but an executable is raw code that
    starts at its first byte. A patched copy of an executable keeps the names of its callees."""

    binary_path: Text
    language: Text = Field(
        "", description="Of raw code: x86-64, x86, aarch64 or Ghidra's id. Default: the task's"
    )
    base_address: Place = Field("", description=f"Of raw code. Default: {DEFAULT_BASE:#x}")

    def run(self, workspace: Workspace, deadline: float) -> str:
        path, content = read_inside(workspace.import_folders, self.binary_path, MAX_IMPORTED)
        if not content:
            raise ToolError("The file is empty.")
        readings: list[RawCode | None] = [None] if workspace.has_header(content) else []
        # Some models fill in every argument, so an executable is tried as one first.
        if self.language or not readings:
            readings.append(RawCode(self._language(workspace, deadline), self._base()))
        for raw in readings:
            target = workspace.add_import(path, content, raw, deadline)
            try:
                return self._summary(target, target.program(deadline), raw, deadline)
            except DecompilerFailure:
                return f'Imported, and still being analysed. Use target="{target.name}" shortly.'
            except Unsupported as reason:
                workspace.drop_import(target)
                refusal = f"{target.name} cannot be loaded: {reason}."
        raise ToolError(refusal + " To load it as raw code, give language." * (raw is None))

    def _language(self, workspace: Workspace, deadline: float) -> str:
        if self.language:
            return _LANGUAGES.get(re.sub(r"[-_ ]", "", self.language.lower()), self.language)
        for target in workspace.targets:
            if target.is_binary and not target.is_import:
                with suppress(Unsupported):
                    return target.program(deadline).image.platform.language
        return _X86_64

    def _base(self) -> int:
        if not self.base_address:
            return DEFAULT_BASE
        if not re.fullmatch(r"(0x)?[0-9a-f]{1,16}", self.base_address, re.IGNORECASE):
            raise ToolError("base_address is a hex address, such as 0x401000.")
        return int(self.base_address, 16)

    def _summary(
        self, target: TargetFile, program: Program, raw: RawCode | None, deadline: float
    ) -> str:
        """With what the agent would ask for next, since that would cost it a call."""
        lines = [f'Imported. Give target="{target.name}" to the other tools.']
        if raw is None:
            if self.language or self.base_address:
                lines.append("It is an executable, so language and base_address were not used.")
            return "\n".join([*lines, overview.describe(target, deadline)])
        own = [function for function in program.functions.values() if not function.imported]
        lines.append(f"{target.name}: {program.image.format} at {raw.base:#x}, {target.size} bytes")
        lines.append(page(own[:_LISTED_FUNCTIONS], listing.function_line, "functions", 0))
        if len(own) > _LISTED_FUNCTIONS:
            lines.append(f"[list_functions shows {len(own) - _LISTED_FUNCTIONS} more]")
        return "\n".join(lines)
