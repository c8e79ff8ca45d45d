"""An attempt's `audit.json`."""

from pathlib import Path

from nxrev_core.records.audit import Audit
from nxrev_core.storage import store

AUDIT = "audit.json"


def stored_audit(path: Path) -> Audit | None:
    try:
        return store.read_json(path / AUDIT, Audit.model_validate)
    except store.DamagedFileError:  # or missing: it is made again either way
        return None
