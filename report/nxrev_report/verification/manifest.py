"""`bundle.json`, which marks a folder as a bundle and lists its files."""

import hashlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from nxrev_core.records.attempt import Stored
from nxrev_core.storage import store
from nxrev_report.verification.findings import Finding, edited, mismatch

BUNDLE = "bundle.json"
_LEFT_BY_OTHERS = (".html", ".DS_Store")  # in a bundle that somebody has unpacked


class BundleManifest(Stored):
    nxrev: str
    made_at: datetime
    left_out: dict[str, int]  # the number of attempts, for each reason
    seed_hashes: dict[str, str]  # for each sweep, its `seed_hash`
    files: dict[str, str]  # path -> sha256


def read_manifest(root: Path) -> BundleManifest | None:
    path = root / BUNDLE
    return store.read_json(path, BundleManifest.model_validate) if os.path.lexists(path) else None


def hashes_below(root: Path) -> dict[str, str]:
    found = {}
    for path in sorted(root.rglob("*")):
        if path.is_file() and path != root / BUNDLE and not path.name.endswith(_LEFT_BY_OTHERS):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[path.relative_to(root).as_posix()] = digest
    return found


def check_manifest(root: Path, manifest: BundleManifest) -> Iterator[tuple[Path, Finding]]:
    """Each finding with the folder that it is in."""
    if store.read_json(root / BUNDLE, store.fails_checksum):
        yield root, edited(BUNDLE)
    found = hashes_below(root)
    for name in sorted(found.keys() | manifest.files.keys()):
        if found.get(name) != manifest.files.get(name):
            state = "changed" if name in manifest.files else "added"
            problem = f"was {state if name in found else 'removed'} after the bundle was made"
            yield (root / name).parent, mismatch((root / name).name, problem, BUNDLE)
