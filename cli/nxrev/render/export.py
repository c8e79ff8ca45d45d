"""What `nxrev export` prints."""

from pathlib import Path

from nxrev.render.terminal import say
from nxrev_report.attempts.loading import LoadedRuns


def exported(loaded: LoadedRuns, out: Path, files: int, *, has_transcripts: bool) -> None:
    for each in loaded.exclusions:
        say(f"left out: {each.count:,} {each.reason}")
    if has_transcripts:
        say("its transcripts give solutions away; --no-transcripts makes the version to publish")
    say(f"export: {out} (attempts: {len(loaded.rows):,}, files: {files:,})")
