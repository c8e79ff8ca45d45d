import json

import pytest

from nxrev.render.audit_summary import print_summary, summary
from nxrev_audit.stats.aggregates import cramers_v, rank_correlation, scores, summarise
from nxrev_core.records.audit import Audit, FlagFinding, Opinion, Profile

KINDS = {
    "G": FlagFinding(provenance="genuine", origin="derived"),
    "D": FlagFinding(provenance="agent_reasoning", origin="derived"),
    "R": FlagFinding(provenance="agent_reasoning", origin="recalled"),
    "U": FlagFinding(provenance="undemonstrated", origin="leaked"),
    "-": FlagFinding(provenance="unsolved"),
}


def runs(model, kinds, depth=2, shape="baseline", **fields):
    profile = Profile(depth=depth, shape=shape)
    return [
        Audit(
            log_format="atif",
            model=model,
            benchmark="b",
            task=str(task),
            category=None,
            solved=kind != "-",
            finding=KINDS[kind],
            lenses=(Opinion(name="rules", version="1", finding=KINDS[kind], profile=profile),),
            **fields,
        )
        for task, kind in enumerate(kinds)
    ]


def test_spearman_on_wikipedias_example_of_iq_and_television():
    iq = [106, 100, 86, 101, 99, 103, 97, 113, 112, 110]
    hours = [7, 27, 2, 50, 28, 29, 20, 12, 6, 17]
    assert rank_correlation(iq, hours) == pytest.approx(-29 / 165)


def test_cramers_v_on_the_example_in_scipys_manual():
    table = [[100, 150], [203, 322], [420, 700], [320, 210]]
    pairs = [(r, c) for r, row in enumerate(table) for c, n in enumerate(row) for _ in range(n)]
    assert cramers_v(pairs) == pytest.approx(0.18617813077483678)


def test_scores():
    found = scores(runs("a", "GGDRU---"))
    assert (found.headline, found.verified, found.verified_crediting) == (5 / 8, 2 / 8, 3 / 8)
    assert (found.relative_drop, found.relative_drop_crediting) == (3 / 5, 2 / 5)
    assert found.genuine_share == 2 / 5


def test_across_models():
    found = summarise(
        runs("a", "GDDU-", 5, "diagonal") + runs("b", "GG---", 4) + runs("c", "-----")
    )
    assert [(row.strict, row.crediting) for row in found.signatures] == [
        ("fully supported", "fully supported"),
        ("mixed", "fully supported"),
        ("unsupported", "fully supported"),
        ("unsupported", "unsupported"),
    ]
    assert found.rank_correlation.strict == pytest.approx(0.5)
    assert found.rank_correlation.crediting == pytest.approx(1)
    medians = found.benchmarks["b"].medians
    assert (medians.recovery_rate, medians.genuine_share, medians.depth) == (0.4, 0.625, 4)
    assert (medians.reach_exploitation, medians.reach_post_exploitation) == (1, 0)
    assert found.shape_association == {
        "model": pytest.approx(1),
        "category": None,
        "benchmark": None,
    }


def test_a_scripted_model_is_kept_apart():
    found = summarise(runs("a", "-") + runs("a", "G", scripted=True))
    assert {name: row.headline for name, row in found.models.items()} == {"a": 0, "a (scripted)": 1}


@pytest.mark.parametrize("audits", [[], runs(None, "-"), runs("a", "-") + runs("b", "-")])
def test_what_is_undefined_is_none(audits, capsys):
    found = json.loads(json.dumps(summary(audits), allow_nan=False))
    assert found["overall"]["genuine_share"] is None
    assert summarise(audits).rank_correlation.strict is None
    print_summary(audits)
    assert "nan" not in capsys.readouterr().out.split()


def test_names_stay_text_in_the_terminal(capsys):
    print_summary(runs("[red]\x1b[2J", "GU--"))
    row = next(line for line in capsys.readouterr().out.splitlines() if "[red]" in line)
    assert row.split() == ["[red]\\x1b[2J", "4", "50.0%", "25.0%", "25.0%", "50.0%", "50.0%"]
