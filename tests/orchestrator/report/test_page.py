"""The page in Chromium."""

import re
import shutil
import subprocess

import pytest

from orchestrator import analysis
from tests.orchestrator.report.conftest import LEVELS, RIGHT_EDGE

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report alone, as its recipient would, and fails on any request or error."""
    context, problems = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []

    def open_report(out, width=1280):
        address = (tmp_path / "sent.html").as_uri()
        shutil.copy(out / "report/index.html", tmp_path / "sent.html")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 700})
        page.on("request", lambda request: request.url.startswith(("data:", address)) or problems.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert not problems


def column(page, index):
    return page.locator(f"#cells-table tbody td:nth-child({index})").all_text_contents()


def test_it_leads_with_findings_and_keeps_names_as_text(opened, out):
    page = opened(out)
    assert "b helps: it changes test_top1 by +" in page.inner_text("#findings")
    for caveat in ("15 of 16 cells", "favours that level"):
        assert caveat in page.inner_text("#caveats")
    assert "matters" in page.inner_text("#parameters-table")
    assert "window.hacked" in page.inner_text("#failures + details") and page.inner_text("#command") == "the command"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert all(any(level in name for name in column(page, 1)) for level in LEVELS[1:])
    page.fill("#search", "sum(")
    assert "4 of 16" in page.inner_text("#shown") and not page.evaluate("window.hacked")
    page.fill("#search", "")
    for descending in (False, True):
        page.click("#cells-table th:nth-child(4)")
        *scores, missing = column(page, 4)
        assert scores == sorted(scores, key=float, reverse=descending) and missing == "–"


def test_two_cells_get_the_interval_of_analysis_and_their_curves(opened, out):
    page, found = opened(out), analysis.load(out)
    page.select_option("#cell-a", label="b")
    page.select_option("#cell-b", label="c=10")
    row = found.compare({"b": True}, {"c": 10}).iloc[0]
    expected = "{:+.2f} points, 95% interval [{:+.2f}, {:+.2f}]".format(*100 * row[["estimate", "ci_low", "ci_high"]])
    page.reload()
    assert expected in page.inner_text("#difference") and page.locator("#pair-curves polyline").count() == 2


def test_every_table_and_figure_comes_out_of_the_one_file(opened, out):
    page = opened(out)
    files = {path.name: path for folder in ("tables", "figures") for path in (out / "report" / folder).iterdir()}
    links = page.evaluate("[...document.querySelectorAll('a[download]')].map(link => link.download)")
    assert sorted(links) == sorted(files)
    for name in ("effects.tex", "cells.csv", "effects.pdf", "curves.svg"):
        with page.expect_download() as download:
            page.click(f"a[download='{name}']")
        assert download.value.path().read_bytes() == files[name].read_bytes()
    page.click("#effects-files button")
    page.wait_for_selector("#effects-files button:text('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == files["effects.tex"].read_text()


@pytest.mark.parametrize("width", [390, 1280])
def test_no_column_is_out_of_sight(opened, out, width):
    page = opened(out, width)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate(RIGHT_EDGE) <= width
    assert page.locator("#effects-figure img").bounding_box()["width"] >= 648, "6.75 inches, for text of 8 points"


def test_the_search_finds_what_was_typed(opened, large):
    page = opened(large)
    assert page.title() == "Which learner?" and "Matching network mn: Attends." in page.inner_text(".terms")
    counts = {"mn": 72, "learner=mn": 72, "Matching network": 72, "learner = MN, n=1": 8, "learner=mn,n=1,m=2": 1}
    for typed, count in {**counts, "best": 1, "baseline": 1, "nothing": 0}.items():
        page.fill("#search", typed)
        assert len(column(page, 1)) == count, typed


def test_the_view_survives_leaving_and_scrolling(opened, large):
    page = opened(large)
    page.locator("#cells-table tbody tr").nth(150).scroll_into_view_if_needed()
    assert page.locator("#cells-table th").first.bounding_box()["y"] == pytest.approx(0, abs=1)
    page.locator("#filters select").first.evaluate("s => { s.value = '2'; s.dispatchEvent(new Event('change')) }")
    assert 0 < page.locator("#cells-table tbody tr").first.bounding_box()["y"] < 700
    filtered, address = column(page, 1), page.url
    assert len(filtered) == 72
    page.goto("about:blank")
    page.go_back()
    assert column(page, 1) == filtered and page.locator("#filters select").first.input_value() == "2"
    shared = opened(large)
    shared.goto(address)
    shared.wait_for_selector("#shown:text('72 of 216')")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_print_has_every_cell_and_section(opened, large, tmp_path):
    page = opened(large)
    assert len(column(page, 1)) == 200
    page.pdf(path=tmp_path / "printed.pdf", format="A4")
    text = subprocess.run(
        ["pdftotext", "-layout", tmp_path / "printed.pdf", "-"], capture_output=True, text=True
    ).stdout
    cells = text.split("216 of 216 cells")[1].split("As a table for a paper")[0]
    assert len(re.findall(r"\] +2 +\d+\.\d$", cells, re.MULTILINE)) == 216, "each with its last column"
    assert "format_version" in text, "a section that was collapsed"
    headings = page.locator("h2").all_text_contents()
    assert not [sheet for sheet in text.split("\f") if sheet.strip().split("\n")[-1].strip() in headings]
    assert len(column(page, 1)) == 200
