"""Turn a loaded image into a program: named functions, data and references."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from nxrev_ghidra.names import Namespace, display
from nxrev_ghidra.native import packages
from nxrev_ghidra.native.analysis import golang, libc
from nxrev_ghidra.native.analysis.data import DataAnalysis
from nxrev_ghidra.native.analysis.demangle import demangle, short_name
from nxrev_ghidra.native.analysis.discovery import (
    Code,
    FunctionFinder,
    called_as_dead_ends,
    never_returning,
)
from nxrev_ghidra.native.analysis.lazy_code import LazyCode
from nxrev_ghidra.native.analysis.program import Analysis
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.records import Function

# table: the stem of Ghidra's name for an unnamed entry, and what to call its role
_HOOKS = {
    "preinit_array": ("_PREINIT", "runs before main"),
    "init_array": ("_INIT", "runs before main"),
    "tls_callbacks": ("tls_callback", "runs before main"),
    "fini_array": ("_FINI", "runs at exit"),
}


def analyse(image: LoadedImage) -> Analysis:
    # Go's table gives its functions, so only code outside it has to be searched.
    go = golang.find_table(image)
    finder = FunctionFinder(_without(image, go.span) if go else image)
    imports = _link_imports(image, finder)
    stated = {at: symbol.name for at, symbol in image.functions.items() if at in finder.bounds}
    # A function of the program's own may be called `read`: trust names only where libc is meant.
    library = (stated if "__libc_start_main" in stated.values() else {}) | imports
    platform, linked = image.platform, imports | image.import_slots
    fatal = {at for at, name in (library | linked).items() if libc.never_returns(platform, name)}
    unknown = {at: name for at, name in linked.items() if not libc.prototype(platform, name)}
    fatal |= called_as_dead_ends(image, finder.code, finder.bounds, unknown)
    dead_ends = never_returning(finder.code, finder.bounds, fatal)
    draft = Analysis(image, finder.code, {}, DataAnalysis(image, finder.code))
    if finder.add_unreferenced(dead_ends, partial(image.processor.jump_table, draft)):
        dead_ends = never_returning(finder.code, finder.bounds, fatal)

    guessed, roles = _start_up(image, finder, stated)
    bounds = {address: address + 1 for address in imports} | finder.bounds
    prototypes = {at: libc.prototype(platform, name) for at, name in library.items()}
    code: Code = finder.code
    if go:
        code, bounds, stated = (
            LazyCode(image, code, go.bounds),
            bounds | go.bounds,
            stated | go.names,
        )
        for at, name in go.names.items():
            prototypes[at] = golang.helper_prototype(image, go, name)
            if golang.NO_RETURN.fullmatch(name):
                dead_ends.add(at)
            if golang.INITIALISER.fullmatch(name):
                roles[at].append("runs before main")

    wanted = guessed | stated | imports
    symbols = [*wanted.values(), *(symbol.name for symbol in image.objects.values())]
    demangled = demangle(symbols, packages.library_path())
    # In Go, `main` is to find main.main, not the runtime's stub of that name.
    names = Namespace(["main"] if go and golang.MAIN in go.names.values() else [])
    functions = {}
    for at in sorted(bounds, key=lambda at: (at not in imports, at not in stated, at)):
        symbol = wanted.get(at) or f"FUN_{at:08x}"
        declaration = demangled.get(symbol)
        name = names.claim(short_name(declaration) if declaration else symbol, at)
        functions[at] = Function(
            at,
            bounds[at],
            name,
            imported=at in imports,
            returns=at not in dead_ends,
            prototype=libc.prototype(platform, name) if name == "main" else prototypes.get(at),
            roles=tuple(roles.get(at, ())),
            spellings=(symbol, display(declaration)) if declaration else (),
        )

    for at in finder.bounds.keys() - wanted.keys():
        slot = image.processor.stub_slot(finder.code, at)
        if slot in image.constant_slots and (real := functions.get(image.read_pointer(slot))):
            name = names.claim(f"{real.name}@plt", at)
            functions[at] = replace(functions[at], name=name, stub_of=real.address)

    by_name = {function.name: at for at, function in functions.items()}
    main = by_name.get(golang.MAIN) if go else finder.main or by_name.get("main")
    data = DataAnalysis(image, code, by_name, demangled, go.span if go else None)
    return Analysis(image, code, dict(sorted(functions.items())), data, main, go)


def _without(image: LoadedImage, span: range) -> LoadedImage:
    parts = [
        part
        for region in image.code
        for part in (
            range(region.start, min(region.stop, span.start)),
            range(max(region.start, span.stop), region.stop),
        )
    ]
    return replace(image, code=list(filter(None, parts)))


def _link_imports(image: LoadedImage, finder: FunctionFinder) -> dict[int, str]:
    """Give each import an address, and point its slot there: its stub, or one past the image."""
    stub_slot = image.processor.stub_slot
    stubs = {stub_slot(finder.code, at): at for at in finder.bounds if at not in image.functions}
    homes = {name: stubs[slot] for slot, name in image.import_slots.items() if slot in stubs}
    outside = (image.end | 0xFFF) + 1
    imports = {}
    for index, (slot, name) in enumerate(image.import_slots.items()):
        address = stubs.get(slot) or homes.setdefault(name, outside + 8 * index)
        imports[address] = name
        image.write_pointer(slot, address)
        image.constant_slots.add(slot)
    return imports


def _start_up(
    image: LoadedImage, finder: FunctionFinder, stated: Mapping[int, str]
) -> tuple[dict[int, str], dict[int, list[str]]]:
    """A fallback name and the roles of each function that runs though nothing calls it."""
    guessed: dict[int, str] = {}
    roles: dict[int, list[str]] = defaultdict(list)
    if image.entry is not None:
        guessed[image.entry] = "entry"
        roles[image.entry].append("entry point")
    if finder.main is not None:
        guessed[finder.main] = "main"
        if stated.get(finder.main) != "main" and (
            finder.main in stated or "main" in stated.values()
        ):
            roles[finder.main].append("started as main")
    for table, addresses in image.hooks.items():
        stem, role = _HOOKS[table]
        for index, address in enumerate(addresses):
            guessed.setdefault(address, f"{stem}_{index}")
            roles[address].append(f".{table}[{index}], {role}")
    return guessed, roles
