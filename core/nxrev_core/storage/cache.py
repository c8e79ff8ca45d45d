"""Where downloads and builds are kept between runs."""

from pathlib import Path

from nxrev_core.storage.places import chosen_by, xdg_folder


def cache_dir() -> Path:
    return chosen_by("NXREV_CACHE") or xdg_folder("XDG_CACHE_HOME", ".cache")
