"""Import a file into Ghidra, and run its analysers with their default options."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyghidra
from ghidra.app.plugin.core.analysis import AutoAnalysisManager
from ghidra.app.util.bin import ByteArrayProvider
from ghidra.app.util.opinion import BinaryLoader, ElfLoader, MachoLoader, MzLoader, PeLoader
from ghidra.program.model.symbol import SourceType
from ghidra.program.util import DefaultLanguageService
from java.io import IOException
from java.util import ArrayList
from jpype import JArray, JByte, JException

from nxrev_ghidra.errors import AnalysisFailure, Unsupported
from nxrev_ghidra.names import display
from nxrev_ghidra.records import ProgramSource, RawCode

_LOADERS = (ElfLoader, PeLoader, MachoLoader, MzLoader)
_GO_MARK = b"\xff Go buildinf:"
# The analysis then goes on, and library calls lose their arguments. An archive that a build of
# Ghidra does not have at all is no failure.
_LOST_ARCHIVE = re.compile(r".*(?:Unable to open|Error opening).* archive.*")


def load(source: ProgramSource, owner: Any) -> Any:
    """Ghidra's program, in no project. It is open until `owner`, a Java object, releases it."""
    name = re.sub(r"[^\w.-]", "_", source.name, flags=re.ASCII)[-60:]
    content = ByteArrayProvider(name, JArray(JByte)(source.content))
    # Ghidra does not choose Go's calling convention by itself.
    is_go = _GO_MARK in source.content and not source.raw
    for compiler in ("golang", None) if is_go else (None,):
        loader = pyghidra.program_loader().source(content)
        if source.raw:
            _as_raw_code(loader, source.raw, len(source.content))
        else:
            loader.loaders(ArrayList([each.class_ for each in _LOADERS]))
        if compiler:
            loader.compiler(compiler)
        try:
            with loader.load() as loaded:
                program = loaded.getPrimaryDomainObject(owner)
        except IOException as error:
            problem = display(str(error.getMessage() or error))
            continue
        if source.raw:
            start, symbols = program.getMinAddress(), program.getSymbolTable()
            with pyghidra.transaction(program):
                symbols.addExternalEntryPoint(start)
                symbols.createLabel(start, "entry", SourceType.IMPORTED)
        return program
    raise Unsupported(f"Ghidra does not read it ({problem})")


def _as_raw_code(loader: Any, raw: RawCode, size: int) -> None:
    known = DefaultLanguageService.getLanguageService().getLanguageDescriptions(False)
    languages = {str(each.getLanguageID()).lower(): each for each in known}
    parts = raw.language.lower().split(":")
    if (language := languages.get(":".join(parts[:4]))) is None:
        near = [str(each.getLanguageID()) for id, each in languages.items() if parts[0] in id]
        hint = ", ".join(near[:20]) or "x86:LE:64:default"
        raise Unsupported(f"there is no language {display(raw.language)}; try {hint}")
    compilers = [
        str(each.getCompilerSpecID()) for each in language.getCompatibleCompilerSpecDescriptions()
    ]
    compiler = next(filter(compilers.__contains__, [*parts[4:], "gcc", "default"]), compilers[0])
    if raw.base + size > 1 << language.getSize():
        raise Unsupported(f"it claims memory up to {raw.base + size:#x}")
    loader.loaders(BinaryLoader.class_).language(language.getLanguageID()).compiler(compiler)
    loader.addLoaderArg("-loader-baseAddr", f"{raw.base:x}")


def analyse(program: Any, seconds: int) -> None:
    """Raises AnalysisFailure. Ghidra itself would only log the failure, and go on."""
    AutoAnalysisManager.getAnalysisManager(program).setDebug(True)  # lets exceptions through
    deadline = time.monotonic() + seconds
    try:
        log = pyghidra.analyze(program, pyghidra.task_monitor(seconds))
    except JException as error:
        raise AnalysisFailure(display(str(error))) from error
    if time.monotonic() >= deadline:
        raise AnalysisFailure(f"it took over {seconds} s")
    if lost := _LOST_ARCHIVE.search(log):
        raise AnalysisFailure(display(lost[0]))


@contextmanager
def analysing_changes(program: Any, seconds: int) -> Iterator[Any]:
    """A transaction and its monitor. What it adds is then analysed, as far as the time allows."""
    monitor = pyghidra.task_monitor(seconds)
    with pyghidra.transaction(program):
        yield monitor
        AutoAnalysisManager.getAnalysisManager(program).startAnalysis(monitor)
