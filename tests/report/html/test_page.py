"""The page, driven in real Chromium."""

import shutil
from contextlib import contextmanager
from importlib.resources import files

import pytest
from playwright.sync_api import expect, sync_playwright

from nxrev.render import leaderboard
from nxrev_core.errors import UsageError
from nxrev_report.attempts import loading
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.html import page, transcripts
from nxrev_report.stats import building
from support.synthetic_runs import HOSTILE_TASK, flag_of, write_runs

pytestmark = pytest.mark.slow

MARKUP = "<b>x</b>&amp;%{x}</script><img src=x onerror=window.pwned=1>"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


def report_of(runs, attempts):
    write_runs(runs, attempts)
    loaded = loading.load_runs(runs, AttemptFilters(), Disclosure(), pytest.fail)
    return building.build(loaded), loaded.rows


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return report_of(tmp_path_factory.mktemp("runs"), 86)


@contextmanager
def opened(browser, out, report, rows, *, with_transcripts=True, **options):
    """The page, which must log no error and ask for nothing but its own files."""
    page.write(report, rows, out, Disclosure(transcripts=with_transcripts))
    problems, requests = [], []
    with browser.new_context(offline=True, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.on("console", lambda line: line.type == "error" and problems.append(line.text))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(out.as_uri())
        yield tab
        assert tab.evaluate("window.pwned") is None
    assert problems == []
    assert [url for url in requests if not url.startswith(out.parent.as_uri())] == []


def card(tab, title):
    return tab.locator(".card", has=tab.locator(f'h3:text-is("{title}")'))


def column(scope, number):
    return scope.locator(f"tbody td:nth-child({number})")


def draw_charts(tab):
    charts = tab.locator(".plot").all()
    for chart in charts:
        chart.evaluate("node => node.scrollIntoView()")
        expect(chart.locator(".point").first).to_be_attached()
    return len(charts)


def test_a_reader_sorts_filters_compares_and_opens_a_transcript(browser, many, tmp_path):
    report, rows = many
    names = [row.name for row in report.leaderboard]
    with opened(browser, tmp_path / "report.html", report, rows) as tab:
        board = card(tab, "Leaderboard")
        expect(column(board, 2).locator(".name")).to_have_text(names)
        rates = [leaderboard.percent(row.pass_rate.value) for row in report.leaderboard]
        expect(column(board, 3).locator("strong")).to_have_text(rates)
        expect(board.locator(".notice li")).to_have_text(list(report.notes))

        priced = [row for row in report.leaderboard if row.cost_per_solve is not None]
        dearest = [row.name for row in sorted(priced, key=lambda row: -row.cost_per_solve)]
        (unpriced,) = set(names) - set(dearest)
        for order in (dearest, dearest[::-1]):
            board.get_by_role("button", name="Cost per solve").press("Enter")
            expect(column(board, 2).locator(".name")).to_have_text([*order, unpriced])
        board.get_by_label("Filter models").fill("BIRCH")
        expect(column(board, 2)).to_contain_text(["birch"])
        expect(column(board, 2)).to_have_count(1)
        board.get_by_label("Filter models").fill("nobody")
        expect(board).to_contain_text("Nothing matches")

        last = report.comparisons[-1]
        tab.get_by_label("Compare", exact=True).select_option(last.second)
        tab.get_by_label("with", exact=True).select_option(last.first)
        expect(tab.locator(".verdict")).to_have_text(last.sentence)

        attempts = card(tab, "Attempts")
        attempts.get_by_role("button", name="Next").click()
        expect(column(attempts, 1)).to_have_text([line.id for line in report.attempts[25:50]])

        tab.locator(".matrix button").first.focus()
        tasks = [task.name for task in report.tasks]
        for key in ["ArrowDown"] * tasks.index(HOSTILE_TASK) + ["Enter"]:
            tab.keyboard.press(key)
        tab.locator(".picker .link").first.click()
        transcript = tab.locator("dialog.attempt")
        expect(transcript).to_contain_text("<script>window.pwned=1</script>")
        assert flag_of(HOSTILE_TASK) not in tab.content()
        tab.keyboard.press("Escape")
        expect(transcript).to_be_hidden()


def test_markup_in_names_stays_text_in_every_chart(browser, many, tmp_path):
    report, rows = many
    hostile = report.model_dump_json().replace(report.leaderboard[0].name, MARKUP)
    for label in (HOSTILE_TASK, "read the table", report.faults_by_provider[0].provider):
        hostile = hostile.replace(f'"{label}"', '"<b>y</b>"')
    report = report.model_validate_json(hostile)
    with opened(browser, tmp_path / "report.html", report, rows) as tab:
        expect(card(tab, "Faults by provider").locator("svg")).to_have_count(0)  # not yet in view
        assert draw_charts(tab) == 11
        expect(card(tab, "Leaderboard").locator("tbody .name").first).to_have_text(MARKUP)
        expect(tab.locator('img, .plot tspan[style*="bold"]')).to_have_count(0)
        expect(card(tab, "Faults by provider").locator(".ytick").first).to_have_text("<b>y</b>")

        cost = card(tab, "Pass rate against cost")
        cost.locator(".scatterlayer .point").first.hover(force=True)
        expect(cost.locator(".hovertext")).to_contain_text(MARKUP)
        cost.get_by_text("Show the numbers").click()
        expect(column(cost, 1).first).to_have_text(MARKUP)


def test_one_attempt_without_transcripts_on_a_dark_phone(browser, tmp_path):
    report, rows = report_of(tmp_path / "runs", 1)
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    out = tmp_path / "report.html"
    with opened(browser, out, report, rows, with_transcripts=False, **phone) as tab:
        draw_charts(tab)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        expect(card(tab, "Two models compared")).to_contain_text("needs two models")
        tab.locator(".matrix button").click()
        expect(column(tab.locator(".picker"), 1)).to_have_text([report.attempts[0].id])
    assert "First, what is it?" not in out.read_text()


def test_the_policy_lets_transcripts_beside_the_page_load_and_no_injected_handler(
    browser, many, tmp_path, monkeypatch
):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", 1)
    out = tmp_path / "my report #1.html"
    with opened(browser, out, *many) as tab:
        card(tab, "Attempts").locator(".link").first.click()
        expect(tab.locator("dialog.attempt")).to_contain_text("First, what is it?")
        assert "First, what is it?" not in out.read_text()

        other = tab.context.new_page()  # the refusal is a console error
        other.goto(out.as_uri())
        other.evaluate("""() => {
            document.body.innerHTML = '<p onclick="window.pwned=1">x</p>';
            document.querySelector("p").click();
        }""")
        assert other.evaluate("window.pwned") is None


def test_the_page_rounds_a_rate_as_the_terminal_does(browser):
    shares = [0.0001, 0.9999, *(n / of for of in (16, 80, 400, 2000) for n in range(of + 1))]
    widgets = files("nxrev_report.html").joinpath("assets/widgets.js").read_text(encoding="utf-8")
    with browser.new_page() as tab:
        shown = tab.evaluate(f"shares => {{ {widgets}; return shares.map(percent); }}", shares)
    assert shown == [leaderboard.percent(share) for share in shares]


def test_a_path_that_cannot_be_written_is_a_usage_error(many, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=r"cannot write .*choose another --out"):
        page.write(*many, tmp_path / "file/report.html", Disclosure(transcripts=False))
