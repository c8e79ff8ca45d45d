"""Paths as people type them, and the folders that hold a user's own files."""

import os
from pathlib import Path


def expanded(path: Path | str) -> Path:
    """An unknown `~user` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def chosen_by(variable: str) -> Path | None:
    chosen = os.environ.get(variable)
    return expanded(chosen).absolute() if chosen else None


def xdg_folder(variable: str, under_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / under_home).absolute() / "nxrev"


def config_folder() -> Path:
    return xdg_folder("XDG_CONFIG_HOME", ".config")
