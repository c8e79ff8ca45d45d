"""Where downloads and builds are kept between runs."""

from pathlib import Path

from nxrev_core.storage.places import USER_FOLDERS, chosen_by


def cache_dir() -> Path:
    return chosen_by("NXREV_CACHE") or USER_FOLDERS.user_cache_path.absolute()
