"""Run one attempt again and again on a small disk with a page more free each time, and report.

It mounts that disk, so it needs a mount namespace of its own.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.folder import find_attempts
from nxrev_runner.attempt.orphans import close_orphans
from support.agent import look, open_bench, submit
from support.upstream import Upstream

PAGE = 4096
TURNS = [submit("\u00e9" * 2000), look(text="x" * PAGE)]


def with_room(bench, runs, pages):
    filler = runs / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(runs).free - pages * PAGE))
    try:
        result = bench.wait(bench.attempt(max_calls=1, retry_calls=1))
        run = {"told": f"{result.outcome}/{result.cause}", "message": result.message}
    except UsageError as error:
        run = {"told": "refused", "message": str(error)}
    filler.unlink()
    list(close_orphans(runs))
    run |= {"stored": None, "litter": [str(path) for path in runs.rglob("*.partial")]}
    for folder in find_attempts(runs):
        stored = folder.result()
        assert stored == folder.derive()
        run["stored"] = f"{stored.outcome}/{stored.cause}"
        shutil.rmtree(folder.path)
    return run


def main(home):
    (runs := home / "runs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "none", runs], check=True)
    with (
        open_bench(home, runs) as bench,
        Upstream(lambda body: TURNS[len(body["messages"]) > 1]) as upstream,
    ):
        bench.use(upstream)
        print(json.dumps([with_room(bench, runs, pages) for pages in range(21)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
