"""Give a Ghidra function the prototype that `tools.prototypes` has parsed."""

import re
from typing import Any

from ghidra.program.model import data
from ghidra.program.model.listing import Function, ParameterImpl, ReturnParameterImpl
from ghidra.program.model.symbol import SourceType
from java.util import ArrayList

_SIZED = {
    "int": data.AbstractIntegerDataType.getSignedDataType,
    "uint": data.AbstractIntegerDataType.getUnsignedDataType,
    "float": data.AbstractFloatDataType.getFloatDataType,
    "xunknown": lambda size, _: data.Undefined.getUndefinedDataType(size),
    "wchar": lambda _, types: data.WideCharDataType(types),
}
_PLAIN = {"void": data.VoidDataType, "bool": data.BooleanDataType, "char": data.CharDataType}
# The one adds a hidden parameter, and the other a warning.
_REPLACED_CONVENTIONS = ("__thiscall", Function.UNKNOWN_CALLING_CONVENTION_STRING)


def apply(function: Any, signature: tuple[str, str]) -> None:
    program, (result, listed) = function.getProgram(), signature
    types, texts = program.getDataTypeManager(), listed[1:-1].split(", ")
    parameters = ArrayList()
    for text in texts:
        if text not in ("void", "..."):
            kind, name = _declared(text, types)
            parameters.add(ParameterImpl(name, kind, program))
    convention = function.getCallingConventionName()
    function.updateFunction(
        Function.DEFAULT_CALLING_CONVENTION_STRING if convention in _REPLACED_CONVENTIONS else None,
        ReturnParameterImpl(_declared(result, types)[0], program),
        parameters,
        Function.FunctionUpdateType.DYNAMIC_STORAGE_FORMAL_PARAMS,
        True,
        SourceType.USER_DEFINED,
    )
    function.setVarArgs("..." in texts)


def _declared(text: str, types: Any) -> tuple[Any, str]:
    """The type and the name in a declaration such as `int4 (*grid)[9]`."""
    base, _, rest = text.partition(" ")
    kind = _named(base, types)
    while True:
        rest = rest.strip()
        if rest.startswith("*"):
            kind, rest = data.PointerDataType(kind, types), rest[1:]
        elif array := re.fullmatch(r"(.*)\[(\d+)\]", rest):
            kind, rest = data.ArrayDataType(kind, int(array[2]), -1, types), array[1]
        elif rest.startswith("("):
            rest = rest[1:-1]
        else:
            return kind, rest


def _named(name: str, types: Any) -> Any:
    if sized := re.fullmatch(r"([a-z]+)(\d+)", name):
        return _SIZED[sized[1]](int(sized[2]), types)
    if name in _PLAIN:
        return _PLAIN[name](types)
    if name == "code":
        callee = data.FunctionDefinitionDataType(name, types)
        callee.setVarArgs(True)
        return callee
    # size_t, ssize_t or FILE, which the program has if it uses libc's.
    found = ArrayList()
    types.findDataTypes(name, found)
    if found:
        return found[0]
    size = types.getDataOrganization().getPointerSize()
    stand_in = _SIZED["int" if name == "ssize_t" else "uint"](size, types)
    return data.TypedefDataType(name, stand_in)
