"""Paths as people type them, and the folders that hold a user's own files."""

import os
from pathlib import Path

from platformdirs.unix import Unix

USER_FOLDERS = Unix("nxrev")  # ~/.cache, ~/.config and ~/.local/share, on macOS too


def expanded(path: Path | str) -> Path:
    """An unknown `~user` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def chosen_by(variable: str) -> Path | None:
    chosen = os.environ.get(variable)
    return expanded(chosen).absolute() if chosen else None


def config_folder() -> Path:
    return USER_FOLDERS.user_config_path.absolute()


def data_folder() -> Path:
    return USER_FOLDERS.user_data_path.absolute()
