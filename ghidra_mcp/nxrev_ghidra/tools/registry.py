"""The table of tools, and the one way to call them."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from nxrev_ghidra.errors import DecompilerFailure, ToolError
from nxrev_ghidra.names import display
from nxrev_ghidra.tools import code_queries, data_queries, edits, importing, overview
from nxrev_ghidra.tools.calls import DecompilerTool, Query
from nxrev_ghidra.tools.workspace import Workspace

CALL_SECONDS = 50.0  # MCP clients commonly give up after 60

TOOLS: dict[str, type[DecompilerTool]] = {
    "overview": overview.Overview,
    "list_functions": code_queries.ListFunctions,
    "search_functions_by_name": code_queries.SearchFunctionsByName,
    "decompile_function": code_queries.DecompileFunction,
    "disassemble_function": code_queries.DisassembleFunction,
    "disassemble_range": code_queries.DisassembleRange,
    "get_function_xrefs": data_queries.GetFunctionXrefs,
    "get_callee": code_queries.GetCallee,
    "get_xrefs_to": data_queries.GetXrefsTo,
    "list_segments": data_queries.ListSegments,
    "list_imports": data_queries.ListImports,
    "list_strings": data_queries.ListStrings,
    "get_bytes": data_queries.GetBytes,
    "search_bytes": data_queries.SearchBytes,
    "create_function": edits.CreateFunction,
    "rename_function": edits.RenameFunction,
    "rename_variable": edits.RenameVariable,
    "set_function_prototype": edits.SetFunctionPrototype,
    "import_program": importing.ImportProgram,
}
# The tools differ in their words for one thing, and a model that mixes them up would lose a call.
_SYNONYMS = (
    ("address", "name", "start_address", "function_name", "function_address"),
    ("size", "length"),
    ("filter", "query"),
)


def call_tool(workspace: Workspace, name: str, arguments: Mapping[str, Any]) -> str:
    """The answer's text. Blocks for up to CALL_SECONDS, and raises ToolError alone."""
    deadline = time.monotonic() + CALL_SECONDS
    tool = _parse(name, arguments)
    try:
        return tool.run(workspace, deadline)
    except ToolError:
        raise
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", name)
        raise DecompilerFailure(f"in {name} ({error!r}). Use the shell tools for this.") from error


def _in_own_words(given: Mapping[str, Any], tool: type[DecompilerTool]) -> dict[str, Any]:
    arguments = dict(given)
    for words in _SYNONYMS:
        own = [word for word in words if word in tool.model_fields]
        used = [word for word in words if word in given]
        if own and len(used) == 1 and used[0] not in own:
            arguments[own[0]] = arguments.pop(used[0])
    return arguments


def _parse(name: str, arguments: Mapping[str, Any]) -> DecompilerTool:
    if name not in TOOLS:
        raise ToolError(f"There is no tool {display(name)}. The tools: {', '.join(TOOLS)}.")
    # Some models fill in every optional argument, with null or an empty string.
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    if issubclass(TOOLS[name], Query):  # an edit is never guessed at
        given = _in_own_words(given, TOOLS[name])
    try:
        return TOOLS[name].model_validate(given)
    except ValidationError as error:
        # Our words come first: an argument's name must not pass for the decompiler's failure.
        problems = (f"{display(''.join(map(str, e['loc'])))}: {e['msg']}" for e in error.errors())
        takes = ", ".join(TOOLS[name].model_fields)
        raise ToolError(f"{name} takes: {takes}. {'; '.join(problems)}.") from None
