"""The report, in a real browser."""

import pytest
from playwright.sync_api import sync_playwright

from evenhand.core.errors import BadInput
from evenhand.core.reports.rendering import write_page
from evenhand.monitoring.replay import replay
from evenhand.monitoring.replay.report import replay_page
from harness.programs import installed
from tests.replay.traffic import as_csv, traffic

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    chromium = installed("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def shown(browser, tmp_path):
    def show(log, reference):
        path, result = tmp_path / "report.html", replay(as_csv(log), as_csv(reference))
        write_page(path, replay_page(result, log=MARKUP, reference="reference.csv"))
        page, loaded = browser.new_page(viewport={"width": 400, "height": 800}), []
        page.on("request", lambda request: loaded.append(request.url))
        page.goto(path.as_uri())
        assert loaded == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        return page, result

    return show


def test_it_shows_the_alerts_and_groups_and_names_stay_text(shown):
    about = {"classes": (MARKUP, "dog", "fox"), "model": MARKUP}
    log = traffic(1_500, seed=1, **about, **{f"group_{MARKUP}": MARKUP})
    log += traffic(900, seed=2, stuck=MARKUP, **about, **{f"group_{MARKUP}": "gate"})
    page, result = shown(log, traffic(2_000, seed=0, **about))
    assert page.title() == f"Replay of {MARKUP}"
    assert page.locator("img, script").count() == 0
    assert "PredictionCollapse" in page.locator(".verdict.critical").inner_text()
    assert page.locator(".alerts p").all_inner_texts() == [a.message for a in result.alerts]
    gate = result.models[0].figures.attributes[MARKUP].groups["gate"]
    assert f"{gate.error.estimate:.1%}" in page.locator("tr", has_text="gate").first.inner_text()


def test_a_few_rows_without_labels_are_not_shown_as_healthy(shown):
    page, _ = shown([{"predicted": "cat"}] * 3, traffic(500, seed=0))
    assert "too little evidence" in page.locator(".verdict.insufficient").inner_text()
    assert page.get_by_text("Accuracy", exact=True).count() == 0


def test_many_classes_share_one_band(shown):
    classes = tuple(f"class {number}" for number in range(60))
    page, _ = shown(*(traffic(900, seed=seed, classes=classes) for seed in (1, 2)))
    assert page.locator(".legend > span").count() == 9


def test_a_report_that_cannot_be_written_is_bad_input(tmp_path):
    log = as_csv(traffic(5, seed=0))
    with pytest.raises(BadInput, match="cannot be written"):
        write_page(tmp_path, replay_page(replay(log, log), log="a", reference="b"))
