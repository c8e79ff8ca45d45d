"""The engines that can serve the agent's decompiler tools."""

from nxrev_core.records.setup import Setup
from nxrev_runner.decompilers.base import Decompiler
from nxrev_runner.decompilers.external.server import ExternalDecompiler, chosen_command
from nxrev_runner.decompilers.ghidra import FullDecompiler
from nxrev_runner.decompilers.native import NativeDecompiler
from nxrev_runner.decompilers.none import NoDecompiler

DECOMPILERS: dict[str, Decompiler] = {
    "native": NativeDecompiler(),
    "ghidra": FullDecompiler(),
    "none": NoDecompiler(),
}


def choose_decompiler(setup: Setup) -> Decompiler:
    """The user's own server takes the place of the default, never of a decompiler asked for."""
    if name := "none" if setup.closed_book else setup.decompiler:
        return DECOMPILERS[name]
    command = chosen_command()
    return ExternalDecompiler(command) if command else DECOMPILERS["native"]
