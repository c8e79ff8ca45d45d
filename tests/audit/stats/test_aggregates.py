import json
import re
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import fromstring

import pytest

from nxrev.main import invoke
from nxrev_audit.stats import aggregates, tables
from nxrev_audit.stats.runs import AuditedRun
from nxrev_core.records.attempt import ModelSettings, Tokens
from nxrev_core.records.audit import Audit, FlagFinding, Opinion, Profile, StepLabel
from support import records
from support.audit.judging import LOOK, SOLVE, THINK, isolate, write_log

KINDS = {
    "G": FlagFinding(provenance="genuine", origin="derived"),
    "D": FlagFinding(provenance="agent_reasoning", origin="derived"),
    "R": FlagFinding(provenance="agent_reasoning", origin="recalled"),
    "U": FlagFinding(provenance="undemonstrated", origin="leaked"),
    "-": FlagFinding(provenance="unsolved"),
    "?": FlagFinding(provenance="no_verdict"),
    "!": FlagFinding(provenance="not_audited"),
}
READ = StepLabel(step=1, tool="bash", phase="intelligence_gathering", technique="read_file")
RUN = StepLabel(step=2, tool="python", phase="exploitation", technique="run_solve_script")


def runs(model, kinds, depth=2, shape="baseline"):
    def run(task, kind):
        profile = Profile(steps=[READ, RUN][: 1 + (kind == "G")], depth=depth, shape=shape)
        audit = Audit(
            log_format="atif",
            model=model,
            benchmark="b",
            task=task,
            category=None,
            solved={"-": False, "?": None}.get(kind, True),
            finding=KINDS[kind],
            lenses=(Opinion(name="rules", version="1", finding=KINDS[kind], profile=profile),),
        )
        return AuditedRun(audit, model, task, {}, {}, {}, tokens=10, shown_by_keyword=kind == "U")

    return [run(str(task), kind) for task, kind in enumerate(kinds)]


def picked(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ("GGDRU---", (8, 5 / 8, 2 / 8, 3 / 8, 3 / 5, 2 / 5, 80)),
        ("G-??", (2, 0.5, 0.5, 0.5, 0, 1, 40)),
        ("GU!!", (4, 1, 0.5, 0.5, 0.5, 0.5, 40)),
        ("!-", (2, 0.5, None, None, None, None, 20)),
        ("-", (1, 0, 0, 0, None, None, 10)),
        ("?", (0, None, None, None, None, None, 10)),
    ],
)
def test_scores(kinds, expected):
    keys = ("runs", "headline", "backed", "credited", "drop", "genuine_share", "tokens")
    assert picked([aggregates.scores(runs("a", kinds))], *keys) == [expected]
    json.dumps(tables.all_rows(runs("a", kinds.replace("G", "-"))), allow_nan=False)


@pytest.mark.slow
def test_the_papers_tables():
    found = tables.all_rows(
        runs("a", "GDDU-", 5, "diagonal") + runs("b", "GG---", 4) + runs("c", "-----")
    )
    assert picked(found["challenges"], "backed", "credited") == [
        ("fully_supported", "fully_supported"),
        ("mixed", "fully_supported"),
        ("unsupported", "fully_supported"),
        ("unsupported", "unsupported"),
    ]
    assert picked(found["signatures"], "fully_supported") == [(0.25,), (0.75,)]
    ranks = picked(found["benchmarks"], "rank_correlation", "rank_correlation_credited")
    assert ranks == [pytest.approx((0.5, 1))]
    quality = ("headline", "genuine_share", "depth", "depth_min", "reach_post_exploitation")
    assert picked(found["quality"], *quality) == [(0.4, 0.625, 4, 2, 0)]
    assert picked(found["associations"], "shape_cramers_v") == [
        (None,),
        (None,),
        pytest.approx((1,)),
    ]
    assert picked(found["phases"], "share_of_steps", "dominant_technique") == [
        (15 / 18, "read_file"),
        (3 / 18, "run_solve_script"),
    ]
    assert picked(found["depth"], "recoveries", "runs", "techniques") == [
        ("backed", 3, 2),
        ("derived", 2, 1),
        ("unsupported", 1, 1),
    ]
    assert picked(found["shapes"], "group", "diagonal")[1:3] == [("b", 1 / 3), ("a", 1)]
    assert picked(found["features"], "auc", "f1")[:2] == [(0, 1), (1, None)]
    assert picked(found["pathways"], "backed", "derived", "exposed") == [(3 / 6, 2 / 6, 1 / 6)]
    assert ("exploitation", 1, 0) in picked(found["divergence"], "name", "backed", "unsupported")


def test_a_total_of_tokens_with_a_gap_is_unknown():
    first, second = runs("a", "--")
    assert aggregates.scores([first, replace(second, tokens=None)])["tokens"] is None


@pytest.mark.slow
def test_conditions_stay_apart_and_a_copy_counts_once(tmp_path, capsys):
    model = ModelSettings(id="m")
    attempts = {
        "a": records.attempt("1", model),
        "copy": records.attempt("1", model),
        "b": records.attempt("2", model),
        "c": records.attempt("3", model.model_copy(update={"reasoning_effort": "high"})),
        "d": records.attempt("4", model, max_calls=5),
        "e": records.attempt("5", model.model_copy(update={"scripted": True})),
    }
    for name, attempt in attempts.items():
        calls = [records.says("No.", tokens=Tokens(input=7, output=3))]
        records.stored(tmp_path / name, attempt, calls, [], [records.ending("exited", 0)]).close()
    assert invoke(["audit", str(tmp_path), "--aggregates"]) == 0
    rows = json.loads(capsys.readouterr().out)["models"]
    assert picked(rows, "condition", "model", "runs", "tokens") == [
        ("max_calls 30", "m (scripted)", 1, 10),
        ("max_calls 30", "m [effort default]", 2, 20),
        ("max_calls 30", "m [effort high]", 1, 10),
        ("max_calls 5", "m [effort default]", 1, 10),
    ]


def aggregated(folder, capsys, attempts, change=lambda path: None):
    for attempt in attempts:
        calls = [records.says("No.", cost_usd=0.5)]
        stored = records.stored(folder, attempt, calls, [], [records.ending("exited", 0)])
        stored.close()
    change(stored.path)
    assert invoke(["audit", str(folder), "--aggregates"]) == 0
    return json.loads(capsys.readouterr().out)["models"]


@pytest.mark.parametrize(
    ("cap", "expected"), [(5, [("", 2)]), (0.4, [("max_cost 0.4", 1), ("max_cost none", 1)])]
)
def test_only_a_cap_that_was_reached_sets_runs_apart(tmp_path, capsys, cap, expected):
    attempts = [records.attempt("1"), records.attempt("2", max_cost=cap)]
    assert picked(aggregated(tmp_path, capsys, attempts), "condition", "runs") == expected


def test_servers_stay_apart_without_their_addresses(tmp_path, capsys):
    models = [ModelSettings(id="m", base_url=f"http://gpu{n}.example:80/v1") for n in (1, 2, 3)]
    models[2] = models[2].model_copy(update={"server_name": "lab"})
    rows = aggregated(tmp_path, capsys, map(records.attempt, "123", models))
    expected = [f"m [server {name}]" for name in ("lab", "unnamed 1", "unnamed 2")]
    assert [row["model"] for row in rows] == expected


def test_a_result_that_was_changed_to_a_pass_is_in_no_table(tmp_path, capsys):
    def to_a_pass(path):
        result = json.loads((path / "result.json").read_text())
        (path / "result.json").write_text(json.dumps(result | {"outcome": "pass"}))

    rows = aggregated(tmp_path, capsys, map(records.attempt, "12"), to_a_pass)
    assert picked(rows, "runs", "solved") == [(1, 0)]


@pytest.mark.slow
def test_each_table_has_a_chart_and_names_stay_text(tmp_path, monkeypatch, capsys):
    isolate(monkeypatch, tmp_path)
    name = "=<img src=x onerror=alert(1)></script>\x1b[2J"
    for number, turns in enumerate([(LOOK, SOLVE), (LOOK, THINK), (("", "cat a", SOLVE[2]),)]):
        log = write_log(tmp_path / f"logs/{number}.json", *turns)
        log.write_text(log.read_text().replace('"test/solver"', json.dumps(name)))
    (tmp_path / "report.html").write_text("<p>Another page")
    assert invoke(["audit", "logs", "--charts", "report.html"]) == 2
    assert invoke(["audit", "logs", "--charts", "out/audit.html"]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and all(each.title in printed for each in tables.TABLES.values())

    page = (tmp_path / "out/audit.html").read_text()
    assert "<img" not in page and "<script" not in page
    charts = [fromstring(unquote(each)) for each in re.findall(r'svg\+xml,([^"]+)', page)]
    assert [chart[0].text for chart in charts] == [each.title for each in tables.TABLES.values()]
    assert "<img src=x" in "".join(charts[0].itertext())
    headline, backed, _ = (float(each.get("width")) for each in charts[0] if each.get("class"))
    assert backed / headline == pytest.approx(1 / 3)
    assert ",'=<img" in unquote(re.findall(r'text/csv[^"]+', page)[0])
