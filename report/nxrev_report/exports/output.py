"""Write an export whole or not at all, and over nothing but an earlier export."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage import store

LISTING = ".nxrev-export"  # the names of the files in a folder that are ours to replace
TO_PUBLISH = ".nxrev-no-transcripts"  # an empty file, which marks an export without them


@contextmanager
def new_file(out: Path, is_export: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield where to write what then becomes `out`."""
    with _explained(out):
        target = Path(os.path.realpath(out))
        if target.exists() and not (target.is_file() and is_export(target)):
            raise _in_the_way(out)
        with _staging(target.parent) as staging:
            yield staging / target.name
            _sync(staging / target.name)
            (staging / target.name).replace(target)


@contextmanager
def new_files(out: Path, *, transcripts: bool) -> Iterator[Path]:
    """Yield a folder whose files then replace the earlier export in the folder `out`.

    All of the earlier one goes, since it may show flags or transcripts that this one hides.
    """
    with _explained(out):
        if os.path.lexists(out) and not out.is_dir():
            raise UsageError(f"{out} is a file, and this format needs a folder; give another --out")
        if transcripts and (out / TO_PUBLISH).exists():
            raise UsageError(
                f"{out} is an export to publish, and this one would have transcripts; "
                "add --no-transcripts, give another --out, or remove it"
            )
        with _staging(out) as staging:
            if not transcripts:
                (staging / TO_PUBLISH).touch()
            yield staging
            earlier, names = _listed(out), {each.name for each in staging.iterdir()}
            for name in sorted(names):
                if name not in earlier and os.path.lexists(out / name):
                    raise _in_the_way(out / name)
                _sync(staging / name)
            _list(out, earlier | names)  # first, so that a crash leaves no file unclaimed
            for name in names:
                (staging / name).replace(out / name)
            for name in earlier - names:
                (out / name).unlink(missing_ok=True)
            _list(out, names)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".nxrev-", suffix=".partial", dir=folder) as name:
        yield Path(name)


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}; give another --out") from None


def _in_the_way(path: Path) -> UsageError:
    return UsageError(f"{path} exists and is no earlier export; move it, or give another --out")


def _listed(folder: Path) -> set[str]:
    if not (folder / LISTING).exists():
        return set()
    # Through the folder's own entries, so that a name cannot lead out of it.
    return store.read_json(folder / LISTING, _names) & {each.name for each in folder.iterdir()}


def _names(listing: object) -> set[str]:
    if not isinstance(listing, list):
        raise ValueError("no list of names")
    return set(map(str, listing))


def _list(folder: Path, names: set[str]) -> None:
    store.write_atomically(folder / LISTING, json.dumps(sorted(names), indent=0).encode())


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
