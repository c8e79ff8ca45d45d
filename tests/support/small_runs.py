"""Run folders without logs, written a verdict at a time, for the report's rules."""

from datetime import timedelta
from itertools import count

from nxrev_core.records import attempt as records
from nxrev_core.records.audit import Audit
from nxrev_core.records.limits import Limits
from nxrev_core.rules.conditions import condition_with, statement
from nxrev_core.storage import store
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.storage.sweeps import Sweep, write_sweep
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.filters import filters_from
from nxrev_report.attempts.loading import load_runs
from nxrev_report.stats.building import build
from nxrev_tasks.library import built_in_tasks
from support.records import START

ENDS = {
    "P": {"outcome": "pass", "cause": "accepted"},
    "F": {"outcome": "fail", "cause": "rejected_twice"},
    "N": {"outcome": "no_answer", "cause": "stopped"},
    "R": {"outcome": "no_answer", "cause": "content_filter"},
    "X": {"outcome": "fault", "cause": "provider"},
    "U": {"outcome": "ungraded", "cause": "submitted"},
    "H": {"outcome": "fault", "cause": "harness"},
}


def built_in(task_id):
    return {"id": task_id, "title": next(t.title for t in built_in_tasks() if t.id == task_id)}


def fresh(seed, family="vm"):
    return {
        "id": f"{family}-{seed}",
        "origin": {"family": family, "seed": seed},
        "counterpart": "a",
    }


def tower(seed, height=8):
    origin = {"family": "tower", "seed": seed}
    return {"id": f"tower-{seed}x{height}", "origin": origin, "floors": height}


def _answers(end):
    answer, verdict = ("answer", "accepted") if end == "P" else ("guess", "rejected")
    return [{"answer": answer, "verdict": verdict}]


class SmallRuns:
    def __init__(self, path):
        self.path, self.hours, self.warnings = path, count(), []

    def add(self, model, task, ends, *, cost=1.0, tokens=100, audit=None, key=None, **more):
        """An attempt for each letter of `ends`. Returns the last one's folder."""
        model = records.ModelSettings(**{"id": model} if isinstance(model, str) else model)
        task = {"id": task} if isinstance(task, str) else task
        task = {"title": "T", "files": {"f": task["id"]}, "key_status": "verified"} | task
        task.setdefault("statement", statement(task["title"], task["id"], None))
        of_result = more.pop("result", {})
        more = {"limits": Limits(), "versions": {}, "backend": "local", "prompt": "Go."} | more
        usual = {"agent": "opencode", "decompiler": "native", "prompt": "ours"}
        more["condition"] = condition_with(
            model, more["versions"], limits=more["limits"], **usual | more.get("condition", {})
        )
        for end in ends:
            hour = next(self.hours)
            started = START + timedelta(hours=hour)
            attempt = records.Attempt(
                id=f"a{hour}", started_at=started, model=model, task=task, **more
            )
            result = {
                "id": attempt.id,
                "model": model.id,
                "task": task["id"],
                "calls": {"counted": 1},
                "submissions": _answers(end) if key or end == "P" else (),
                "variant": attempt.variant,
                "scripted": model.scripted,
                "rules_version": attempt.rules_version,
                "tokens": {"input": tokens},
                "floors": task.get("floors") and {"opened": 0, "of": task["floors"]},
                "cost_usd": cost,
                "seconds": 1,
                "time": {},
            }
            files = {
                "attempt.json": attempt,
                "result.json": records.Result(**result | ENDS[end] | of_result),
            }
            if key:
                (graded,) = files["result.json"].submissions
                files["submissions.jsonl"] = records.Submission(
                    submitted_at=started, key_revision=key, **dict(graded)
                )
            if audit:
                names = {"log_format": "nxrev", "model": "m", "benchmark": "b", "task": "t"}
                finding = {"provenance": audit[0], "origin": audit[1]}
                files["audit.json"] = Audit(
                    **names, category=None, solved=True, finding=finding, lenses=()
                )
            folder = AttemptFolder.of(self.path, attempt).path
            folder.mkdir(parents=True)
            for name, record in files.items():
                (folder / name).write_bytes(store.encode(record))
        return folder

    def climb(self, model, task, floors, **more):
        """Each floor takes two calls."""
        result = {
            "floors": {"opened": floors, "of": task["floors"]},
            "floor_calls": range(2, 2 * floors + 1, 2),
            "calls": {"counted": 2 * floors + 1},
        }
        end = "P" if floors == task["floors"] else "N"
        return self.add(model, task, end, result=result, limits=Limits(retry_calls=0), **more)

    def rescore(self, folder, end, key):
        at = START + timedelta(hours=next(self.hours))
        line = records.Rescore(
            rescored_at=at, key_revision=key, submissions=_answers(end), **ENDS[end]
        )
        store.append(folder / "rescores.jsonl", line)

    def plan(self, name, models, tasks, repeats=1):
        planned = {"models": [{"id": each} for each in models], "tasks": tasks, "repeats": repeats}
        write_sweep(
            self.path, Sweep(name=name, started_at=START, seed=1, limits=Limits(), **planned)
        )

    def report(
        self,
        select="all",
        sweep=None,
        since=None,
        suite=None,
        model=None,
        scripted=False,
        transcripts=True,
    ):
        """With the audits as they are stored, since there are no logs to audit."""
        filters = filters_from(sweep, since, suite, model, scripted=scripted)
        loaded = load_runs(self.path, filters, Disclosure(transcripts), self.warnings.append)
        return build(loaded.without_demo(), select)

    def names(self, **options):
        return [row.name for row in self.report(**options).leaderboard]
