"""The status page in Chromium, on real servers."""

import io
import re
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from evenhand.core.schemas.alerts import SEVERITIES
from evenhand.demo.scenes import SCENES, SITES, sample_captures
from evenhand.demo.sources import Recording
from evenhand.service.bento.welcome import SAMPLE
from harness.decisions import selections
from harness.logs import write_log
from harness.programs import installed
from harness.servers import serve, wait_for

TOKENS = {"EVENHAND_TOKEN": "write", "EVENHAND_READ_TOKEN": "read"}
MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = [MARKUP, "constructor", "__proto__", "a & b", "悲しい", "w" * 100, *"abcdef"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = installed("chromium")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = TOKENS | {"EVENHAND_PROTECT_PREDICT": "true"}
    with serve(tmp_path_factory.mktemp("page"), workers=1, env=env) as server:
        yield server


@contextmanager
def visit(browser, server, *, token=None, width=1280):
    """No visit may raise an error, break the page's policy or ask another host for anything."""
    asked, faults = [], []
    with browser.new_context(viewport={"width": width, "height": 900}) as context:
        page = context.new_page()
        context.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        made_its_own = server.token not in TOKENS.values()
        page.goto(f"{server.url}/#token={server.token}" if made_its_own else server.url)
        expect(page).to_have_url(f"{server.url}/")
        if token:
            enter(page, token)
        yield page
    assert not faults
    assert all(url.startswith(f"{server.url}/") and "?" not in url for url in asked)


def enter(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Use this token").click()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_figures_need_a_token_which_lasts_through_a_reload(browser, server):
    with visit(browser, server) as page:
        headline = page.locator("#headline")
        expect(headline).to_have_text("This page needs a token")
        enter(page, "wrong")
        expect(headline).to_have_text("That token was refused")
        expect(page.locator("#figures")).to_be_hidden()
        enter(page, "read")
        expect(page.locator("#figures")).to_be_visible()
        page.reload()
        expect(headline).to_have_text("Too little evidence yet")
        expect(page.get_by_label("Token")).to_be_hidden()


def test_it_follows_a_collapse_with_the_servers_own_figures(browser, server):
    recording, random = Recording.load(), np.random.default_rng(0)
    shots = sample_captures(SCENES[0], recording.true_classes, count=3000, random=random)
    ids = recording.send(server.http, shots)
    true_classes = [recording.true_classes[shot.face] for shot in shots]
    labels = [{"id": id_, "label": truth} for id_, truth in zip(ids, true_classes, strict=True)]
    server.http.post("/feedback", json=labels).raise_for_status()
    sound = recording.logs["sound"]
    said = np.array(sound.classes)[sound.predicted[[shot.face for shot in shots]]]
    wrong, docked = said != true_classes, np.array([shot.site == "dock" for shot in shots])
    happy = np.array(true_classes) == "happy"

    with visit(browser, server, token="read") as page:
        expect(page.locator("#headline")).to_have_text("All is well")
        dock = page.locator("#groups tr", has_text="dock").locator("td")
        expect(dock.nth(2)).to_have_text(f"{docked.sum():,}")
        assert int(dock.nth(1).inner_text().partition("%")[0]) == pytest.approx(
            100 * wrong[docked].mean(), abs=0.5
        )
        expect(page.locator("#tiles")).to_contain_text(re.compile(r"points? lost \(0 to \d+\)"))
        assert page.locator("#checks li").count() == len(SEVERITIES.keys() - {"SelectionRateGap"})
        recalled = f"{(happy & ~wrong).sum()} of {happy.sum()} happy taken for happy"
        expect(page.get_by_title(recalled)).to_be_visible()

        failing = replace(SCENES[0], cameras=dict.fromkeys(SITES, "failing"))
        recording.send(
            server.http, sample_captures(failing, recording.true_classes, count=1500, random=random)
        )
        expect(page.locator("#headline")).to_have_text("Predictions have collapsed")
        expect(page.locator("#alerts li").first).to_contain_text("PredictionCollapse")
        assert page.title().startswith("Predictions have collapsed")
        for width in (1280, 768, 320):
            page.set_viewport_size({"width": width, "height": 900})
            assert not overflows(page)

        page.context.set_offline(True)
        expect(page.locator("#headline")).to_have_text("No word from the server")


def test_each_alert_has_a_headline_of_its_own(browser, server):
    status, headlines = server.http.get("/status").json(), {}
    with visit(browser, server, token="read") as page:
        page.route("**/status", lambda route: route.fulfill(json=status))
        for name, severity in SEVERITIES.items():
            alert = {"alert": name, "severity": severity, "cause": "unknown", "message": name}
            status |= {"state": "firing", "verdict": name, "alerts": [alert]}
            page.reload()
            expect(page.locator("#sentence")).to_have_text(name)
            headlines[name] = page.inner_text("#headline")
    assert len(set(headlines.values()) - set(SEVERITIES)) == len(SEVERITIES)
    assert headlines["OutputDrift"] == "The outputs have changed"


def test_a_silent_site_and_a_failing_one_stand_out_among_500(browser, tmp_path):
    reference = tmp_path / "reference.csv"
    reference.write_text("predicted,label\n" + "a,a\nb,b\nc,c\n" * 200)
    random, now = np.random.default_rng(0), time.time()

    def events(sites, at):
        said = random.choice(list("abc"), len(sites)).tolist()
        return [
            {"predicted": "a" if site == "499" else answer, "group_site": site, "time": at}
            for site, answer in zip(sites, said, strict=True)
        ]

    with serve(tmp_path, command="monitor", options=["--reference", reference]) as server:
        yesterday = events(["closed", "0"] * 200, now - 30 * 3600)
        server.http.post("/events", json=yesterday).raise_for_status()
        wait_for(lambda: server.total("evenhand_predictions_total") == len(yesterday))
        server.http.post("/events", json=events(list(map(str, range(499))) * 8, now))
        with visit(browser, server, width=360) as page:
            headline, alerts = page.locator("#headline"), page.locator("#alerts li")
            expect(headline).to_have_text("A group is silent or frozen")
            server.http.post("/events", json=[{"predicted": "no such class"}] * 500)
            expect(headline).to_have_text("Some traffic is not watched")
            expect(alerts.filter(has_text="site=closed")).to_contain_text("no prediction has come")

            failing = events(["499", *map(str, range(0, 490, 49))] * 300, now)
            server.http.post("/events", json=failing)
            expect(headline).to_have_text("Predictions have collapsed")
            expect(page.locator("#groups tr", has_text="499")).to_contain_text("Collapse")
            expect(page.locator("#groups")).to_contain_text(re.compile(r"4\d\d more groups"))
            assert page.locator("#groups tr").count() < 40
            assert not overflows(page)


def test_a_photo_gets_the_models_answer_and_a_bad_file_its_refusal(browser, server):
    (face,) = server.http.post("/predict/faces", content=SAMPLE.read_bytes()).json()["faces"]
    Image.linear_gradient("L").save(faceless := io.BytesIO(), "PNG")
    with visit(browser, server, token="read") as page:

        def choose(content):
            file = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": content}
            page.locator("#file").set_input_files(file)

        answers = page.locator("#answers")
        expect(page.locator("#drop")).to_be_visible()
        choose(SAMPLE.read_bytes())
        expect(answers).to_contain_text("Predictions need the server's token")
        enter(page, "write")
        dropped = page.evaluate_handle(
            """(bytes) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([new Uint8Array(bytes)], "face.png"));
                return transfer;
            }""",
            list(SAMPLE.read_bytes()),
        )
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})
        expect(answers.locator("h3")).to_have_text(f"{face['label']} {face['confidence']:.0%}")
        expect(page.locator(".box")).to_have_text(face["label"])
        choose(faceless.getvalue())
        expect(answers).to_have_text("No face was found in this photo.")
        choose(b"not a picture")
        expect(answers.locator('[data-tone="warning"]')).to_be_visible()
        expect(page.locator("#invitation")).to_contain_text(MARKUP)


def test_names_stay_text_and_each_version_has_its_own_figures(browser, tmp_path):
    reference = tmp_path / "reference.csv"
    reference.write_text("predicted,label\n" + "".join(f"{c},{c}\n" for c in CLASSES * 50), "utf-8")
    options = ["--reference", reference, "--name", "<b>m</b>:<i>1"]
    with serve(tmp_path, command="monitor", options=options) as server:
        events = [
            {"predicted": said, "label": truth, f"group_{MARKUP}": group}
            for group in (MARKUP, "__proto__", "w" * 100)
            for truth in CLASSES * 40
            for said in [MARKUP if group == MARKUP else truth]
        ]
        np.random.default_rng(0).shuffle(events)
        events += [{"predicted": "a", "version": "2"}] * 7
        assert server.http.post("/events", json=events).json()["refused"] == 0
        wait_for(server.alerts)
        with visit(browser, server, width=360) as page:
            page.get_by_label("Model version").select_option("<b>m</b>:<i>1")
            for part in ("#verdict", "#mix", "#groups", "#confusion"):
                expect(page.locator(part)).to_contain_text(MARKUP)
            expect(page.locator("#groups")).to_contain_text("__proto__")
            expect(page.locator("#confusion")).to_contain_text("constructor")
            assert page.locator("main img, main b, header b, header i").count() == 0
            assert not {"NaN", "undefined", "[object"} & set(page.inner_text("main").split())
            assert not overflows(page)
            expect(page.locator("#trial")).to_be_hidden()

            page.get_by_label("Model version").select_option("<b>m</b>:2")
            expect(page.locator("#tiles .value").first).to_have_text("7")
            expect(page.locator("#verdict")).to_contain_text(MARKUP)


def test_a_yes_no_model_shows_its_selection_rates_and_kinds_of_error(browser, tmp_path):
    random = np.random.default_rng(0)
    reference, log = (selections(rows, random, [0.3, 0.06]) for rows in (1000, 3000))
    write_log(reference, tmp_path / "reference.csv")
    write_log(log, tmp_path / "log.csv")
    options = "--reference", tmp_path / "reference.csv", "--favourable", "yes"
    with serve(tmp_path, command="monitor", options=options) as server:
        server.http.post("/events", content=(tmp_path / "log.csv").read_bytes()).raise_for_status()
        with visit(browser, server, width=390) as page:
            expect(page.locator("#headline")).to_contain_text("favourable class too seldom")
            expect(page.locator("#selection tr[data-tone=warning]")).to_contain_text(["a1"])
            expect(page.locator("#selection")).to_contain_text("1.00 highest")
            expect(page.locator("#tiles")).to_contain_text("False negatives")
            expect(page.locator("#outcomes")).to_contain_text("0.5, as no threshold is set")
            assert not overflows(page)
