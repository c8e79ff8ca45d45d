"""What all tools share. Each tool is a class: its docstring and fields are what the model reads."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from nxrev_ghidra.errors import DecompilerFailure, ToolError, Unsupported
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import Function
from nxrev_ghidra.tools.workspace import TargetFile, Workspace


def _from_hex(value: object) -> object:
    is_hex = isinstance(value, str) and re.fullmatch(r"0x[0-9a-f]{1,16}", value, re.IGNORECASE)
    return int(str(value), 16) if is_hex else value


Text = Annotated[str, Field(max_length=4096)]
Place = Annotated[Text, BeforeValidator(lambda value: hex(value) if type(value) is int else value)]
Offset = Annotated[int, Field(ge=0), BeforeValidator(_from_hex)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_from_hex)]


@dataclass(frozen=True)
class CallContext:
    program: Program
    file_name: str
    deadline: float

    def decompile(self, function: Function) -> str:
        try:
            return self.program.decompile(function, self.deadline)
        except ToolError as error:
            cause = str(error).replace("the decompiler ", "it ", 1)
            message = f"on {function.name}: {cause}. Use disassemble_function."
            raise DecompilerFailure(message) from None


class DecompilerTool(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @abstractmethod
    def run(self, workspace: Workspace, deadline: float) -> str: ...


class TargetTool(DecompilerTool):
    target: Text = ""


class _OneProgram(TargetTool):
    def run(self, workspace: Workspace, deadline: float) -> str:
        target = workspace.choose(self.target or None, deadline)
        try:
            return self._run_on(target, deadline)
        except Unsupported as reason:
            return target.referral(reason)

    @abstractmethod
    def _run_on(self, target: TargetFile, deadline: float) -> str: ...


class Query(_OneProgram):
    def _run_on(self, target: TargetFile, deadline: float) -> str:
        return self.answer(CallContext(target.program(deadline), target.name, deadline))

    @abstractmethod
    def answer(self, call: CallContext) -> str: ...


class Edit(_OneProgram):
    def _run_on(self, target: TargetFile, deadline: float) -> str:
        return target.edit(
            lambda old: self.apply(CallContext(old, target.name, deadline)), deadline
        )

    @abstractmethod
    def apply(self, call: CallContext) -> tuple[Program, str]:
        """The changed program, and what to tell the agent."""
