"""The tools that change what later answers show. Each makes a new Program, or refuses."""

import re

from nxrev_ghidra import literals
from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.names import MADE_UP_NAME, display
from nxrev_ghidra.protocol import Program
from nxrev_ghidra.records import Function
from nxrev_ghidra.tools import listing
from nxrev_ghidra.tools.calls import CallContext, Edit, Place, Text
from nxrev_ghidra.tools.lookup import find_address, find_function

_MAX_NAME = 200
_LOCAL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_GLOBAL_NAME = re.compile(r"[A-Za-z_]\w*(?:(?:::|\.)\w+)*", re.ASCII)
_KEYWORD = re.compile(
    r"break|case|const|continue|default|do|else|enum|false|for|goto|if|return|signed|sizeof"
    r"|struct|switch|true|union|void|while|bool|u?(char|short|int|long)|float|double|s?byte"
    r"|code|s?size_t|FILE|(u?int|float|wchar|xunknown|undefined)\d+"
)
_ADDRESS_NAME = re.compile(r"(?:FUN|DAT|LAB)_([0-9a-f]{8,16})")
_DEFAULT_LOCAL = re.compile(r"[a-zA-Z]{1,6}(Var\d+|Stack_?[0-9a-f]+)|param_\d+")
_NOT_CODE = re.compile(rf"/\*.*?\*/|//[^\n]*|{literals.QUOTED}", re.DOTALL)
_PARAMETER = re.compile(r"[\s*](\w+)(?:\)?\s*\[\w+\])*\s*[,)]")
_LOCAL = re.compile(r"^  (?!return |goto )\S+ [(*]*(\w+)\)?(?: ?\[\w+\])*;$", re.MULTILINE)


class CreateFunction(Edit):
    """Make a function where the analysis missed one."""

    address: Place
    name: Text = ""

    def apply(self, call: CallContext) -> tuple[Program, str]:
        program = call.program
        address = find_address(program, self.address)
        if existing := program.functions.get(address):
            raise ToolError(f"{address:08x} is the function {existing.name} already.")
        if self.name:
            _check_global(program, self.name, address)
        try:
            program = program.with_function(address, self.name or None)
        except ValueError:
            raise ToolError(f"The file holds no bytes for {address:08x}.") from None
        return program, f"Created {listing.function_line(program.functions[address])}"


class RenameFunction(Edit):
    """Rename a function, given by address or old_name."""

    new_name: Text
    address: Place = ""
    old_name: Text = ""

    def apply(self, call: CallContext) -> tuple[Program, str]:
        given = [find_function(call.program, t) for t in (self.address, self.old_name) if t]
        if not given:
            raise ToolError("Give address or old_name.")
        function, other = given[0], given[-1]
        if other.address != function.address:
            raise ToolError(f"That address is in {function.name}, not in {other.name}.")
        _check_global(call.program, self.new_name, function.address)
        program = call.program.with_name(function.address, self.new_name)
        return program, f"Renamed {function.name} to {self.new_name}."


class RenameVariable(Edit):
    """Rename a local, parameter or global of a function's C."""

    function_name: Place
    old_name: Text
    new_name: Text

    def apply(self, call: CallContext) -> tuple[Program, str]:
        program, old, new = call.program, self.old_name, self.new_name
        function = find_function(program, self.function_name)
        if function.imported:
            raise ToolError(listing.no_code(function))
        code = _NOT_CODE.sub("", call.decompile(function))
        own = _declared_in(code, function)
        if new != old and new in own:
            raise ToolError(f"{function.name} has a variable {new} already.")
        if old in own:
            _check(new, _LOCAL_NAME)
            if new != old and re.search(rf"(?<![\w.:]){new}(?![\w.:])", code):
                raise ToolError(f"{function.name} uses the name {new} already.")
            changed = program.with_local_name(function.address, old, new)
            return changed, f"Renamed {old} to {new} in {function.name}."
        address = _global_named(program, old.removeprefix("::"))
        if address is None:
            raise ToolError(
                f"There is no variable {display(old)} in {function.name}. "
                f"Its own: {listing.joined(own) or 'none'}."
            )
        _check_global(program, new, address)
        return program.with_name(address, new), f"Renamed the global {old} to {new}."


class SetFunctionPrototype(Edit):
    """Set a function's C prototype, such as "int check(const char *s, size_t n)"."""

    function_address: Place
    prototype: Text

    def apply(self, call: CallContext) -> tuple[Program, str]:
        from nxrev_ghidra.tools import prototypes  # no other tool waits for the C parser's import

        program = call.program
        function = find_function(program, self.function_address)
        parsed = prototypes.parse(self.prototype, program.image.platform)
        if parsed.name and _is_unnamed(function):  # first, since an engine may edit in place
            _check_global(program, parsed.name, function.address)
        program = program.without_local_names(function.address, parsed.parameter_names)
        program = program.with_prototype(function.address, parsed.signature)
        if parsed.name in (None, function.name):
            return program, f"Set the prototype of {function.name}."
        if not _is_unnamed(function):
            return program, f"Set the prototype of {function.name}, which keeps its name."
        program = program.with_name(function.address, parsed.name)
        return program, f"Set the prototype of {function.name}, and renamed it to {parsed.name}."


def _is_unnamed(function: Function) -> bool:
    # Ghidra adds the address space where a processor has several: FUN_ram_01001914.
    return bool(re.fullmatch(f"FUN_([a-z]+_)?{function.address:08x}", function.name))


def _declared_in(code: str, function: Function) -> list[str]:
    """The parameters and locals of one function's C."""
    head, _, body = code.partition("\n{\n")
    return [
        *_PARAMETER.findall(head.replace(f"{function.name}(", "( ").replace("( void)", "")),
        *_LOCAL.findall(body),
    ]


def _global_named(program: Program, name: str) -> int | None:
    unlisted = MADE_UP_NAME.fullmatch(name)
    address = program.addresses.get(name, int(unlisted[1], 16) if unlisted else None)
    if address is None or not program.image.segment_at(address):
        return None
    symbol = program.symbol_at(address)
    if isinstance(symbol, Function):
        raise ToolError(f"{name} is code. Use rename_function.")
    if symbol and symbol.address != address:
        raise ToolError(f"{name} is a part of {symbol.name}. Rename that.")
    return address


def _check(name: str, form: re.Pattern[str]) -> None:
    if len(name) > _MAX_NAME or not form.fullmatch(name):
        raise ToolError(f"A name is a C identifier of up to {_MAX_NAME} characters.")
    if _KEYWORD.fullmatch(name):
        raise ToolError(f"{name} is a keyword or a type. Choose another name.")


def _check_global(program: Program, name: str, address: int) -> None:
    _check(name, _GLOBAL_NAME)
    if program.addresses.get(name, address) != address:
        raise ToolError(f"The name {name} is taken, at {program.addresses[name]:08x}.")
    elsewhere = (default := _ADDRESS_NAME.fullmatch(name)) and int(default[1], 16) != address
    if elsewhere or _DEFAULT_LOCAL.fullmatch(name):
        raise ToolError(f"The decompiler uses the name {name} itself. Choose another.")
