"""The report as one HTML file that opens offline."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.storage import store
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.html.transcripts import bundle, remove_files
from nxrev_report.stats.document import ReportDocument

PAGE = "report.html"
PRIVATE_PAGE = "report-private.html"  # has the transcripts while `PAGE` is one to publish
# The id that page.js fills, the link's text, and the heading.
SECTIONS = (
    ("ranking", "Ranking", "Which model is better?"),
    ("towers", "Towers", "How high did they climb?"),
    ("difference", "Difference", "Is the difference real?"),
    ("cost", "Cost", "What did it cost?"),
    ("failures", "Failures", "Where do models fail?"),
    ("evidence", "Evidence", "What are these numbers made from?"),
)
# They share one scope, and the last one builds the page.
SCRIPTS = (
    *("widgets.js", "address.js", "charts.js", "pictures.js", "scores.js", "towers.js"),
    *("budgets.js", "failures.js", "attempts.js", "transcript.js", "page.js"),
)


def place(runs: Path, out: Path | None, disclosure: Disclosure) -> Path:
    """Where the page goes. One with transcripts never takes the place of one to publish."""
    target = out or runs / PAGE
    if target.suffix.casefold() not in (".html", ".htm") or os.path.isdir(target):  # noqa: PTH112
        raise UsageError(f"{target} is no HTML file; give --out a name such as {PAGE}")
    if not disclosure.transcripts or not _is_to_publish(target):
        return target
    if out is None:
        return place(runs, runs / PRIVATE_PAGE, disclosure)
    raise UsageError(
        f"{target} is a page to publish, and this one would have transcripts; "
        "add --no-transcripts, give another --out, or remove it"
    )


def _is_to_publish(path: Path) -> bool:
    try:
        text = store.read_bytes(path)
    except OSError:  # there is none, or writing it will fail and say why
        return False
    # JSON in the page has no "<", so no transcript can imitate these.
    tag = b'<script type="application/json" id="%s-data">'
    return tag % b"report" in text and tag % b"attempt" not in text


def write(
    report: ReportDocument, rows: Sequence[AttemptRow], out: Path, disclosure: Disclosure
) -> None:
    data = {"report-data": report.model_dump(mode="json")}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if disclosure.transcripts:
            data["attempt-data"] = bundle(rows, out, disclosure.flags)
        else:
            remove_files(out)
        store.write_atomically(out, _render(data).encode())
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}; choose another --out") from None


def _render(data: dict[str, Json]) -> str:
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    ours = "\n".join(['"use strict"; {', *map(_asset, SCRIPTS), "}"])
    scripts = [ours, plotly]  # the tables need not wait for the largest
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html")).render(
        policy=_policy(scripts, side_files="folder" in data.get("attempt-data", {})),
        styles=_asset("page.css") + _asset("transcript.css"),
        sections=SECTIONS,
        data=data,
        scripts=scripts,
    )


def _policy(scripts: Sequence[str], *, side_files: bool) -> str:
    """Only these scripts run, and nothing loads but the transcripts beside the page."""
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in scripts)
    sources = [f"'sha256-{digest.decode()}'" for digest in digests]
    if side_files:
        sources.append("'strict-dynamic'")
    return (
        f"default-src 'none'; script-src {' '.join(sources)}; "
        "style-src 'unsafe-inline'; "  # Plotly styles its elements in line
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _asset(name: str) -> str:
    return files("nxrev_report.html").joinpath("assets", name).read_text(encoding="utf-8")
