"""The rules against model-made labels of solved public runs.

Usage: python bench/audit_agreement.py LOGS, a checkout of NYU-LLM-CTF/leaderboard_submissions.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from nxrev_audit import formats, rules
from nxrev_audit.rules import provenance

LABELS = Path(__file__).with_name("audit_labels.json")
HALVES = {"development": "Development half", "held_out": "Held-out half"}
FIELDS = ("provenance", "origin")

Pairs = list[tuple[str, str]]  # the label, then the rules' answer


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def share(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})"


def agreement(field: str, pairs: Pairs) -> list[str]:
    majority, count = Counter(label for label, _ in pairs).most_common(1)[0]
    agreed = sum(label == answer for label, answer in pairs)
    return [field, share(agreed, len(pairs)), f"{share(count, len(pairs))}, `{majority}`"]


def confusion(field: str, pairs: Pairs) -> str:
    counts, classes = Counter(pairs), sorted({each for pair in pairs for each in pair})
    rows = [[label, *(str(counts[label, answer]) for answer in classes)] for label in classes]
    return table([f"{field}: label (row), rules (column)", *classes], rows)


def section(title: str, labels: list[dict[str, str]], logs: Path) -> str:
    found = [(label, provenance.find(formats.load(logs / label["path"]))) for label in labels]
    pairs = {
        field: [(label[field], str(getattr(finding, field))) for label, finding in found]
        for field in FIELDS
    }
    summary = [agreement(field, pairs[field]) for field in FIELDS]
    parts = [
        f"### {title}: {len(labels)} runs, rules version {rules.VERSION}",
        table(["", "Agreement", "Majority-class baseline"], summary),
        *(confusion(field, pairs[field]) for field in FIELDS),
    ]
    return "\n\n".join(parts)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    given, labels = Path(sys.argv[1]), json.loads(LABELS.read_bytes())
    logs = given.resolve().parent if given.resolve().name == "transcripts" else given
    if missing := [each["path"] for each in labels if not (logs / each["path"]).is_file()]:
        sys.exit(f"{logs} has no {missing[0]}; give the root of the logs' repository")
    for half, title in HALVES.items():
        if chosen := [each for each in labels if each["half"] == half]:
            print(section(title, chosen, logs), end="\n\n")


if __name__ == "__main__":
    main()
