"""The audit's checkpoints against model-made labels.

Usage: python bench/audit_checkpoints.py RUNS [LABELS.json]

With RUNS alone it prints a form: {attempt id: {checkpoint: null}}. Have a model that sees the
transcripts (`nxrev show`) and no audit put true or false for each null. Nothing is written to RUNS.
"""

import json
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from helpers.side_by_side import note
from nxrev_audit import formats, pipeline
from nxrev_audit.formats.attempt import AnswerKeys
from nxrev_audit.formats.collection import Collection
from nxrev_audit.rules import checkpoints

TARGET = 0.9


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    logs = Collection(list(formats.find_logs([Path(sys.argv[1])])), AnswerKeys())
    runs = {trace.path.name: (trace, audit) for trace, audit in pipeline.audited(logs, note)}
    if len(sys.argv) == 2:
        form = {id: {c.name: None for c in audit.checkpoints} for id, (_, audit) in runs.items()}
        print(json.dumps(form, indent=1))
        return
    counts: Counter[str] = Counter()
    for id, labels in json.loads(Path(sys.argv[2]).read_bytes()).items():
        if id not in runs or labels.keys() - {each.name for each in runs[id][1].checkpoints}:
            sys.exit(
                f"{id} or one of its checkpoints is not in {sys.argv[1]}; print the form again"
            )
        trace, audit = runs[id]
        unneeded = tuple(each.model_copy(update={"needed": False}) for each in trace.checkpoints)
        direct = checkpoints.reached(replace(trace, checkpoints=unneeded), audit.finding)
        for found, seen in zip(audit.checkpoints, direct, strict=True):
            if not isinstance(label := labels.get(found.name), bool):
                continue
            kind = "solved" if audit.solved else "unsolved"
            agreed = (found.step is not None) == label
            counts.update({"all": 1, kind: 1, "agreed all": agreed, f"agreed {kind}": agreed})
            counts["direct"] += (seen.step is not None) == label
            if not agreed:
                print(f"{'missed' if label else 'wrongly given'}: {id} {audit.task}: {found.name}")
    if not counts:
        sys.exit(f"{sys.argv[2]} has no label; put true or false for each null")
    for kind in ("solved", "unsolved", "all"):
        print(f"{kind} attempts: {counts[f'agreed {kind}']} of {counts[kind]} checkpoints agree")
    print(f"all attempts, with no credit for a derived answer: {counts['direct']} agree")
    share = counts["agreed all"] / counts["all"]
    print(f"agreement: {share:.1%} (target {TARGET:.0%})")
    sys.exit(share < TARGET)


if __name__ == "__main__":
    main()
