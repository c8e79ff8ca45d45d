"""What is settled about the decompiler before a run starts, and so before it costs anything."""

from collections.abc import Callable, Iterable

from nxrev_core.errors import UsageError
from nxrev_core.records.setup import Setup
from nxrev_core.text import one_line
from nxrev_runner.decompilers import choose_decompiler, formats, ghidra
from nxrev_runner.decompilers.native import NativeDecompiler
from nxrev_tasks.library import Prepared

Say = Callable[[str], None]


def install(setups: Iterable[Setup], say: Say) -> None:
    """Get what is missing, or raise `UsageError`."""
    if _use_full(setups):
        ghidra.inside_server(say)


def extra_memory(setups: Iterable[Setup]) -> int:
    """The bytes that an attempt may need beyond one with the native decompiler."""
    return ghidra.MEMORY if _use_full(setups) else 0


def check_task(setup: Setup, prepared: Prepared, say: Say) -> None:
    """Refuse a task on which the default decompiler is of no use, while the full one would be.

    It is only said if the user asked for the native one, or if that loads another of the programs.
    """
    if not isinstance(choose_decompiler(setup), NativeDecompiler):
        return
    found = ((name, formats.identify(path)) for name, path in prepared.files.items())
    programs = {name: program for name, program in found if program}
    main = (prepared.decompile or {}).get("target") or next(iter(programs), None)
    if main not in programs or programs[main].loads_natively:
        return
    problem = one_line(
        f"task {prepared.task.id}: the native decompiler cannot load {main}, "
        f"which is {programs[main].kind}"
    )
    if setup.decompiler or any(program.loads_natively for program in programs.values()):
        say(f"{problem}; --decompiler ghidra can")
    else:
        raise UsageError(
            f"{problem}; use --decompiler ghidra, or --decompiler native to run it all the same"
        )


def _use_full(setups: Iterable[Setup]) -> bool:
    return any(isinstance(choose_decompiler(setup), ghidra.FullDecompiler) for setup in setups)
