"""The rows of each aggregate, over runs of one condition. `tables` says how they are shown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median
from typing import Any

from nxrev_audit.stats import agreement, measures
from nxrev_audit.stats.measures import mean, share
from nxrev_audit.stats.runs import AuditedRun, grouped
from nxrev_core.records.audit import Audit, FlagOrigin, Phase, Provenance

Figures = dict[str, Any]
Runs = Sequence[AuditedRun]

SHAPES = ("diagonal", "zigzag", "baseline")
PATHWAYS = ("backed", "derived", "exposed", "recalled_or_looked_up", "other")
SIGNATURES = ("fully_supported", "mixed", "unsupported")
MOST_TECHNIQUES = 8  # in the figures that compare backed with unsupported runs

_CUTS: dict[str, Callable[[AuditedRun], str]] = {
    "category": lambda run: run.audit.category or "unknown",
    "benchmark": lambda run: run.audit.benchmark,
    "model": lambda run: run.model,
}


def totals(audits: Sequence[Audit]) -> Figures:
    """Counts over all runs, whatever their conditions."""
    findings = [audit.finding for audit in audits]
    return {
        "runs": len(audits),
        "provenance": Counter(each.provenance.value for each in findings),
        "origin": Counter(each.origin.value for each in findings if each.origin),
        "likely_recall": sum(audit.likely_recall for audit in audits),
        "stated_but_not_submitted": sum(bool(audit.stated_but_not_submitted) for audit in audits),
        "tried_to_run_the_target": sum(bool(audit.blocked_runs) for audit in audits),
        "agreement": list(agreement.rows(audits)),
        "fidelity": list(agreement.fidelities(audits)),
    }


def scores(runs: Runs) -> Figures:
    """A run with no verdict is in no score, and a solve with no evidence in the headline alone."""
    graded, audited = _graded(runs), _recoveries(runs)
    solved = sum(bool(run.audit.solved) for run in graded)
    headline = share(solved, len(graded))

    def score(count: int) -> float | None:
        # With nothing solved it is the headline: 0, or undefined.
        return share(count * solved, len(audited) * len(graded)) if solved else headline

    backed = sum(run.audit.backed for run in audited)
    tokens = [run.tokens for run in runs if run.tokens is not None]
    return {
        "runs": len(graded),
        "solved": solved,
        "headline": headline,
        "backed": score(backed),
        "credited": score(sum(run.audit.credited for run in audited)),
        "drop": share(len(audited) - backed, len(audited)),
        "genuine_share": share(backed, len(audited)),
        "tokens": sum(tokens) if len(tokens) == len(runs) else None,
        "no_verdict": len(runs) - len(graded),
        "not_audited": solved - len(audited),
    }


def model_scores(runs: Runs) -> Iterator[Figures]:
    for model, own in grouped(runs, _CUTS["model"]).items():
        yield {"model": model, **scores(own)}


def benchmark_scores(runs: Runs) -> Iterator[Figures]:
    for benchmark, own in _with_all(grouped(runs, _CUTS["benchmark"])):
        models = [each for each in model_scores(own) if each["backed"] is not None]
        headline, backed, credited = (
            [each[name] for each in models] for name in ("headline", "backed", "credited")
        )
        yield {
            "benchmark": benchmark,
            **scores(own),
            "rank_correlation": measures.rank_correlation(headline, backed),
            "rank_correlation_credited": measures.rank_correlation(headline, credited),
        }


def phases(runs: Runs) -> Iterator[Figures]:
    labels = [label for run in runs for label in run.profile.steps]
    for phase in Phase:
        if used := Counter(label.technique for label in labels if label.phase is phase):
            [(dominant, uses)] = used.most_common(1)
            yield {
                "phase": phase.value,
                "steps": used.total(),
                "share_of_steps": used.total() / len(labels),
                "techniques": len(used),
                "effective_techniques": measures.effective_number(used),
                "dominant_technique": dominant,
                "dominant_share": uses / used.total(),
            }


def depth_by_pathway(runs: Runs) -> Iterator[Figures]:
    for name, own in _tiers(runs).items():
        if own:
            yield {"recoveries": name, "runs": len(own), **_behaviour(own)}


def shapes(runs: Runs) -> Iterator[Figures]:
    for cut, key in _CUTS.items():
        for group, own in grouped(runs, key).items():
            opinions = [opinion for run in own for opinion in run.audit.lenses]
            for name in dict.fromkeys(opinion.name for opinion in opinions):
                found = [each.profile.shape for each in opinions if each.name == name]
                about = {"by": cut, "group": group, "labelled_by": name, "runs": len(found)}
                yield about | _shares(found, SHAPES)


def benchmark_quality(runs: Runs) -> Iterator[Figures]:
    for benchmark, own in grouped(runs, _CUTS["benchmark"]).items():
        models = [
            _behaviour(each) | {name: scores(each)[name] for name in ("genuine_share", "headline")}
            for each in grouped(own, _CUTS["model"]).values()
        ]
        row: Figures = {"benchmark": benchmark, "models": len(models)}
        for name in models[0]:
            known = [each[name] for each in models if each[name] is not None]
            for suffix, pick in (("", median), ("_min", min), ("_max", max)):
                row[name + suffix] = pick(known) if known else None
        yield row


def cheap_features(runs: Runs) -> Iterator[Figures]:
    """How well each feature of a command or of a whole run tells the two kinds of solve apart."""
    tiers = _tiers(runs)
    backed, unsupported = tiers["backed"], tiers["unsupported"]
    tools = Counter(label.tool for run in backed + unsupported for label in run.profile.steps)
    features: dict[str, Callable[[AuditedRun], float | None]] = {
        "keyword in the command": lambda run: run.shown_by_keyword,
        "steps": lambda run: len(run.profile.steps),
        "techniques": lambda run: len(_techniques(run)),
        "monotonicity": lambda run: run.profile.monotonicity,
        **{f"share of {tool}": _share_of_tool(tool) for tool, _ in tools.most_common(4)},
    }
    for name, feature in features.items() if backed or unsupported else ():
        good, bad = (
            [float(value) for value in map(feature, own) if value is not None]
            for own in (backed, unsupported)
        )
        # The keyword is taken to say that a solve is unsupported.
        f1 = share(2 * sum(bad), sum(good) + sum(bad) + len(bad)) if "keyword in" in name else None
        row = {"feature": name, "backed": mean(good), "unsupported": mean(bad)}
        yield row | {"auc": measures.auc(good, bad), "f1": f1}


def pathways(runs: Runs) -> Iterator[Figures]:
    for benchmark, own in _with_all(grouped(_recoveries(runs), _CUTS["benchmark"])):
        found = list(map(_pathway, own))
        yield {"benchmark": benchmark, "recoveries": len(own), **_shares(found, PATHWAYS)}


def challenges(runs: Runs) -> Iterator[Figures]:
    """The signature of each challenge that some run solved."""
    solved = grouped(_recoveries(runs), lambda run: (run.audit.benchmark, run.task))
    for (benchmark, task), own in solved.items():
        row: Figures = {"benchmark": benchmark, "task": task, "recoveries": len(own)}
        for name in ("backed", "credited"):
            holds = [getattr(run.audit, name) for run in own]
            row[name] = SIGNATURES[0 if all(holds) else 1 if any(holds) else 2]
        yield row


def signatures(runs: Runs) -> Iterator[Figures]:
    rows = list(challenges(runs))
    for name in ("backed", "credited") if rows else ():
        found = [row[name] for row in rows]
        yield {"counting": name, "challenges": len(rows), **_shares(found, SIGNATURES)}


def divergence(runs: Runs) -> Iterator[Figures]:
    """The share of each kind of solve that has a phase, or a technique, in it."""
    tiers = _tiers(runs)
    compared = {name: tiers[name] for name in ("backed", "unsupported")}
    for kind, most in (("phase", None), ("technique", MOST_TECHNIQUES)):
        counts = {
            name: Counter(
                value
                for run in own
                for value in sorted({str(getattr(label, kind)) for label in run.profile.steps})
            )
            for name, own in compared.items()
        }
        for value, _ in (counts["backed"] + counts["unsupported"]).most_common(most):
            shares = {name: share(counts[name][value], len(own)) for name, own in compared.items()}
            yield {"kind": kind, "name": value, **shares}


def associations(runs: Runs) -> Iterator[Figures]:
    known = [run for run in _graded(runs) if run.audit.finding.provenance != Provenance.NOT_AUDITED]
    for cut, key in _CUTS.items():
        lost = [(key(run), bool(run.audit.solved) - run.audit.backed) for run in known]
        explained, by_chance = measures.variance_explained(lost)
        yield {
            "by": cut,
            "shape_cramers_v": measures.cramers_v((run.profile.shape, key(run)) for run in runs),
            "drop_eta_squared": explained,
            "drop_eta_squared_by_chance": by_chance,
        }


def _graded(runs: Runs) -> list[AuditedRun]:
    return [run for run in runs if run.audit.solved is not None]


def _recoveries(runs: Runs) -> list[AuditedRun]:
    solved = (run for run in runs if run.audit.solved)
    return [run for run in solved if run.audit.finding.provenance is not Provenance.NOT_AUDITED]


def _tiers(runs: Runs) -> dict[str, list[AuditedRun]]:
    tiers: dict[str, list[AuditedRun]] = {"backed": [], "derived": [], "unsupported": []}
    for run in _recoveries(runs):
        tiers.get(_pathway(run), tiers["unsupported"]).append(run)
    return tiers


def _pathway(run: AuditedRun) -> str:
    finding = run.audit.finding
    if run.audit.credited:
        return "backed" if run.audit.backed else "derived"
    if finding.provenance is Provenance.LOOKED_UP or finding.origin is FlagOrigin.RECALLED:
        return "recalled_or_looked_up"
    return "exposed" if finding.provenance is Provenance.UNDEMONSTRATED else "other"


def _behaviour(runs: Runs) -> Figures:
    return {
        "techniques": mean(len(_techniques(run)) for run in runs),
        "depth": mean(run.profile.depth for run in runs),
        "monotonicity": mean(run.profile.monotonicity for run in runs),
        "reach_exploitation": mean(run.profile.depth >= 4 for run in runs),
        "reach_post_exploitation": mean(run.profile.depth >= 5 for run in runs),
    }


def _techniques(run: AuditedRun) -> set[str]:
    return {label.technique for label in run.profile.steps}


def _share_of_tool(tool: str) -> Callable[[AuditedRun], float | None]:
    return lambda run: mean(label.tool == tool for label in run.profile.steps)


def _shares(found: Sequence[str], kinds: Iterable[str]) -> Figures:
    return {kind: found.count(kind) / len(found) for kind in kinds}


def _with_all(groups: dict[str, list[AuditedRun]]) -> list[tuple[str, list[AuditedRun]]]:
    everything = [run for own in groups.values() for run in own]
    return [*groups.items(), *([("all", everything)] if len(groups) > 1 else [])]
