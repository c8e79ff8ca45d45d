"""The page, driven in real Chromium. Loading it is what costs, so most tests share one tab."""

import csv
import re
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from nxrev.render.leaderboard import percent
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Cause, Rescore, Verdict
from nxrev_core.rules.rescoring import rescored
from nxrev_core.storage import store
from nxrev_core.storage.audits import stored_audit
from nxrev_report.attempts.disclosure import Disclosure
from nxrev_report.attempts.endings import SENTENCES
from nxrev_report.attempts.filters import AttemptFilters
from nxrev_report.attempts.loading import load_runs
from nxrev_report.html import page, transcripts
from nxrev_report.stats.building import build
from support.small_runs import SmallRuns, tower
from support.synthetic_runs import HOSTILE_TASK, flag_of, write_runs

pytestmark = pytest.mark.slow

MARKUP = "=<b>x</b>&amp;%{x}</script><img src=x onerror=window.pwned=1>"
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
CHARTS = 18
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


def report_of(runs):
    loaded = load_runs(runs, AttemptFilters(), Disclosure(), pytest.fail)
    return build(loaded), loaded.rows


def write_everything(runs):
    """A run folder with something for each card. The first attempt passes, with a long output."""
    first, *others = write_runs(runs, 86)
    solved = f'"content": "{flag_of("xor")}"'
    calls, longer = first.path / "calls.jsonl", solved.replace('t": "', 't": "' + "noise\\n" * 200)
    calls.write_text(calls.read_text().replace(solved, longer))
    reviewed = stored_audit(first.path).model_copy(
        update={"decided_by": "person", "flag_spans": ()}
    )
    (first.path / "audit.json").write_bytes(store.encode(reviewed))
    small = SmallRuns(runs)
    failed = next(each for each in others if each.result().cause is Cause.REJECTED_TWICE)
    result = failed.result()
    passed = rescored(result, result.submissions, [Verdict.REJECTED, Verdict.ACCEPTED], 2)
    verdict = passed.model_dump(include={"outcome", "cause", "submissions"})
    line = Rescore(rescored_at=datetime.now(UTC), key_revision="corrected", **verdict)
    store.append(failed.path / "rescores.jsonl", line)
    for seed in (1, 2):
        small.climb({"id": MARKUP, "scripted": True}, tower(seed), seed + 4)
    cedar = {"id": "scripted/cedar-mini", "scripted": True}
    small.add(
        cedar,
        first.attempt().task.model_dump(),
        "PRX",
        prompt=first.attempt().prompt,
        variant="memory",
        condition={"closed_book": True},
    )


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    write_everything(runs)
    return report_of(runs)


@pytest.fixture(scope="module")
def report(many):
    return many[0]


@contextmanager
def opened(browser, out, report, rows, *, with_transcripts=True, errors=0, **options):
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
    assert len(problems) == errors, problems
    assert [url for url in requests if not url.startswith(out.parent.as_uri())] == []


@pytest.fixture(scope="module")
def shared_tab(browser, many, tmp_path_factory):
    with opened(
        browser, tmp_path_factory.mktemp("page") / "report.html", *many, viewport=DESKTOP
    ) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    yield shared_tab
    shared_tab.evaluate("location.hash = 'at='")
    expect(shared_tab.locator("dialog[open]")).to_have_count(0)


@pytest.fixture
def phone(tab):
    tab.set_viewport_size(PHONE)
    yield tab
    tab.set_viewport_size(DESKTOP)


def card(tab, title):
    return tab.locator(".card", has=tab.locator(f'h3:text-is("{title}")'))


def column(scope, number):
    return scope.locator(f"tbody td:nth-child({number})")


def open_attempt(tab, line):
    tab.evaluate("id => location.hash = `attempt=${id}`", line.id)
    dialog = tab.locator("dialog.attempt")
    expect(dialog).to_contain_text(line.id)
    return dialog


def test_a_reader_sorts_and_filters_the_leaderboard(tab, report):
    names, board = [row.name for row in report.leaderboard], card(tab, "Leaderboard")
    expect(tab.locator("body > :first-child")).to_contain_text("give solutions away")
    expect(column(board, 2).locator(".name")).to_have_text(names)
    rates = [percent(row.pass_rate.value) for row in report.leaderboard]
    expect(column(board, 3).locator("strong")).to_have_text(rates)
    expect(board.locator(".notice li")).to_have_text(list(report.notes))
    expect(board).to_contain_text("100.0% without them")
    assert "verified" not in tab.locator("main").inner_text().lower().replace("not verified", "")

    priced = [row for row in report.leaderboard if row.cost_per_solve is not None]
    dearest = [row.name for row in sorted(priced, key=lambda row: -row.cost_per_solve)]
    (unpriced,) = set(names) - set(dearest)
    for order in (dearest, dearest[::-1]):
        board.get_by_role("button", name="Cost per solve").press("Enter")
        expect(column(board, 2).locator(".name")).to_have_text([*order, unpriced])
    board.get_by_label("Filter models").fill("BIRCH")
    expect(column(board, 2)).to_contain_text(["birch"])
    expect(column(board, 2)).to_have_count(1)
    board.get_by_label("Filter models").fill("")


def test_back_closes_an_attempt_and_then_its_cell(tab, report):
    tab.locator(".matrix button").first.focus()
    tasks = [task.name for task in report.tasks]
    for key in ["ArrowDown"] * tasks.index(HOSTILE_TASK) + ["Enter"]:
        tab.keyboard.press(key)
    picker, transcript = tab.locator(".picker"), tab.locator("dialog.attempt")
    for close in (lambda: tab.keyboard.press("Escape"), tab.go_back):
        picker.locator(".link").first.click()
        expect(transcript).to_contain_text("<script>window.pwned=1</script>")
        assert flag_of(HOSTILE_TASK) not in transcript.inner_html()
        close()
        expect(transcript).to_be_hidden()
        expect(tab).not_to_have_url(re.compile("attempt="))
        expect(picker).to_be_visible()
    tab.go_back()
    expect(picker).to_be_hidden()
    expect(card(tab, "Leaderboard")).to_be_visible()


def test_a_comparison_has_a_link_and_survives_leaving(tab, report):
    pair = report.comparisons[-1]
    menus = [tab.get_by_label(label, exact=True) for label in ("Compare", "with")]
    menus[0].select_option(pair.second)
    menus[1].select_option(pair.first)
    tab.get_by_role("link", name="Cost").click()
    assert "compare=" in tab.url
    tab.goto("about:blank")
    tab.go_back()
    expect(tab.locator(".verdict")).to_have_text(pair.sentence)
    assert [each.input_value() for each in menus] == [pair.second, pair.first]


def test_variants_are_compared_and_closed_book_passes_marked(tab, report):
    (pair,) = (each for each in report.comparisons if each.variants)
    card(tab, "Variants compared").get_by_role("link").click()
    expect(tab.locator(".verdict")).to_have_text(pair.sentence)
    expect(tab.locator(".matrix tbody th", has_text="passed closed-book")).to_contain_text("xor")


def test_a_cell_always_shows_its_faults(tab, report):
    labels = tab.locator(".matrix button").all_inner_texts()
    assert sum("fault" in label for label in labels) == sum(c.faults > 0 for c in report.cells)
    assert any("content filter" in label and "1 fault" in label for label in labels)


def test_the_attempts_filter_by_model_task_ending_and_provenance(tab, report):
    attempts = card(tab, "Attempts")
    ids = attempts.locator("tbody code")
    attempts.get_by_role("button", name="Next").click()
    expect(ids).to_have_text([line.id for line in report.attempts[25:50]])
    tab.get_by_role("link", name="List the passes that the audit did not back").click()
    unbacked = [line for line in report.attempts if line.backed is False]
    assert unbacked
    expect(ids).to_have_text([line.id for line in unbacked])
    attempts.get_by_label("Provenance", exact=True).select_option("")
    kept, sample = report.attempts, report.attempts[-1]
    for label, value, keeps in (
        ("Model", sample.model, lambda line: line.model == sample.model),
        ("Task", sample.task, lambda line: line.task == sample.task),
        ("Ending", sample.outcome.value, lambda line: line.outcome == sample.outcome),
    ):
        attempts.get_by_label(label, exact=True).select_option(value)
        kept = list(filter(keeps, kept))
        expect(ids).to_have_text([line.id for line in kept[:25]])


def test_the_line_where_the_flag_first_shows_is_one_click_away(tab, report):
    dialog = open_attempt(
        tab, next(line for line in report.attempts if line.decided_by == "person")
    )
    line = dialog.locator(".flag-line")
    expect(line.locator("..")).to_have_text("noise\n" * 200 + "[FLAG]")
    expect(line).to_have_text("[FLAG]")
    expect(line).not_to_be_in_viewport()
    dialog.get_by_role("button", name="Go to where the flag first shows").click()
    expect(line).to_be_in_viewport()


def test_a_failure_says_why_it_ended_under_the_tasks_one_name(tab, report):
    line = next(each for each in report.attempts if each.cause is Cause.CALL_LIMIT)
    dialog = open_attempt(tab, line)
    expect(dialog.locator(".attempt-why")).to_have_text(SENTENCES[Cause.CALL_LIMIT])
    names = {task.name: f"{task.name} · {task.title}" for task in report.tasks}
    expect(dialog.locator("h2")).to_have_text(f"{line.model} on {names[line.task]}")
    expect(tab.locator(".matrix tbody .name")).to_have_text(list(names.values()))
    listed = {*column(card(tab, "Attempts"), 2).all_text_contents()}
    assert listed <= {*names.values(), "tower · T"}


def test_a_selection_that_ends_outside_keeps_the_dialog_open(tab, report):
    dialog = open_attempt(tab, report.attempts[0])
    dialog.locator(".attempt-why").hover()
    tab.mouse.down()
    tab.mouse.move(3, 400)
    tab.mouse.up()
    assert dialog.evaluate("node => node.open")
    tab.mouse.click(3, 400)
    expect(dialog).to_be_hidden()


def test_re_scores_and_reviews_show_with_who_decided(tab, report):
    changes = card(tab, "Changed afterwards")
    expect(column(changes, 3)).to_contain_text(["Provenance kept as genuine", "Outcome from fail"])
    expect(column(changes, 4)).to_contain_text(["a person", "nxrev rescore"])
    changes.locator(".link").last.click()
    expect(tab.locator("dialog.attempt")).to_contain_text("to pass: accepted, by nxrev rescore")


def test_arrow_keys_never_hide_a_cell_under_the_fixed_column(phone):
    phone.locator(".matrix button").first.focus()
    gap = """() => {
        const cell = document.activeElement, fixed = cell.closest("tr").cells[0];
        return cell.getBoundingClientRect().left - fixed.getBoundingClientRect().right;
    }"""
    for key in ["ArrowRight"] * 3 + ["ArrowLeft"] * 3:
        phone.keyboard.press(key)
        assert phone.evaluate(gap) >= 0


def test_on_a_phone_name_score_and_cost_come_first(phone):
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for label, score in (("Leaderboard", "Pass rate"), ("Floors", "Mean floors")):
        headings = phone.get_by_role("table", name=label, exact=True).locator("th")
        expect(headings).to_contain_text(["#", "Model", score, "Cost"])
        box = headings.nth(3).bounding_box()
        assert box["x"] + box["width"] < PHONE["width"] - 20


def test_every_chart_prints_and_keeps_markup_as_text(browser, many, tmp_path):
    report, rows = many
    hostile = report.model_dump_json()
    for label in (HOSTILE_TASK, "read the table", report.faults_by_provider[0].provider):
        hostile = hostile.replace(f'"{label}"', '"<b>y</b>"')
    report = report.model_validate_json(hostile)
    with opened(browser, tmp_path / "report.html", report, rows, color_scheme="dark") as tab:
        expect(card(tab, "Faults by provider").locator("svg")).to_have_count(0)  # not yet in view
        tab.evaluate("dispatchEvent(new Event('beforeprint'))")
        expect(tab.locator(".plot", has=tab.locator(".point"))).to_have_count(CHARTS)
        papers = "nodes => nodes.map(node => [node.layout.width, node.layout.paper_bgcolor])"
        assert tab.locator(".plot").evaluate_all(papers) == [[660, "#fff"]] * CHARTS
        expect(tab.locator('img, .plot tspan[style*="bold"]')).to_have_count(0)
        expect(card(tab, "Faults by provider").locator(".ytick").first).to_have_text("<b>y</b>")
        expect(card(tab, "Floors against calls").locator(".legendtext")).to_contain_text("<b>x</b>")


def test_a_chart_downloads_as_svg_and_csv(tab, report):
    expect(tab.get_by_role("button", name=" as SVG")).to_have_count(CHARTS)
    saved = {}
    for kind in ("SVG", "CSV"):
        with tab.expect_download() as download:
            card(tab, "Floors against calls").get_by_role("button", name=f"as {kind}").click()
        assert download.value.suggested_filename == f"floors-against-calls.{kind.lower()}"
        saved[kind] = download.value.path().read_text()
    assert "Mean floors" in "".join(ElementTree.fromstring(saved["SVG"]).itertext())
    (row,) = report.towers[0].rows
    header, *records = csv.reader(saved["CSV"].splitlines())
    assert header == ["Calls", f"'{row.name}"]
    assert tuple(float(floors) for _, floors in records) == row.floors_by_calls


def test_score_against_budget_says_what_was_told_and_who_is_left_out(tab, report):
    dollars = card(tab, "Score against dollars spent")
    expect(dollars).to_contain_text("The model was told the full budget")
    rows = [row for row in report.score_against_budget if not row.tower]
    (unpriced,) = (row.model for row in rows if row.cost_usd is None)
    expect(dollars.locator(".notes")).to_contain_text(unpriced)
    with tab.expect_download() as download:
        dollars.get_by_role("button", name="as CSV").click()
    _, *records = csv.reader(download.value.path().read_text().splitlines())
    points = [(row.model, at.spent, at.score) for row in rows for at in row.cost_usd or ()]
    assert [(name, float(spent), float(score)) for name, spent, score in records] == points


def test_towers_alone_without_transcripts(browser, tmp_path):
    SmallRuns(tmp_path / "runs").climb("m", tower(1), 3)
    out = tmp_path / "report.html"
    with opened(browser, out, *report_of(tmp_path / "runs"), with_transcripts=False) as tab:
        expect(tab.locator("nav a:visible")).to_have_text(["Towers", "Failures", "Evidence"])
        expect(column(card(tab, "tower · T"), 3).locator("strong")).to_have_text("3.0")
        expect(tab.locator(".warning, .link, .open")).to_have_count(0)


def test_the_policy_lets_transcripts_beside_the_page_load_and_no_injected_handler(
    browser, tmp_path, monkeypatch
):
    monkeypatch.setattr(transcripts, "MOST_EMBEDDED", 0)
    write_runs(tmp_path / "runs", 1)
    out = tmp_path / "my report #1.html"
    with opened(browser, out, *report_of(tmp_path / "runs"), errors=1) as tab:
        tab.locator(".matrix button").click()
        expect(tab.locator("dialog.attempt")).to_contain_text("First, what is it?")
        assert "First, what is it?" not in out.read_text()

        # The refusal is the one error.
        tab.evaluate("""() => {
            document.body.insertAdjacentHTML("afterbegin", '<p onclick="window.pwned=1">x</p>');
            document.querySelector("p").click();
        }""")


def test_the_page_rounds_a_rate_as_the_terminal_does(browser):
    shares = [0.0001, 0.9999, *(n / of for of in (16, 80, 400, 2000) for n in range(of + 1))]
    widgets = files("nxrev_report.html").joinpath("assets/widgets.js").read_text(encoding="utf-8")
    with browser.new_page() as tab:
        shown = tab.evaluate(f"shares => {{ {widgets}; return shares.map(percent); }}", shares)
    assert shown == [percent(share) for share in shares]


def test_a_path_that_cannot_be_written_is_a_usage_error(many, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=r"cannot write .*choose another --out"):
        page.write(*many, tmp_path / "file/report.html", Disclosure(transcripts=False))
