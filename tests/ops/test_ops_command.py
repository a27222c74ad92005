"""`evenhand ops`. tests/packaging runs it from a wheel, and Prometheus on what it writes."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from evenhand.cli.app import main
from evenhand.core.local_tokens import stored_tokens
from evenhand.ops import export
from evenhand.ops.folder import RECORD
from evenhand.ops.prometheus_rule import PROMETHEUS_RULE
from evenhand.ops.shipped import shipped_files
from harness.paths import ROOT
from harness.prometheus import promtool, rules, write

SERVICE_RULES = "monitoring/prometheus/rules/service.yml"
ALERTMANAGER = "monitoring/prometheus/alertmanager.yml"
PROMETHEUS = "monitoring/prometheus/prometheus.yml"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("EVENHAND_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EVENHAND_STATE", "state")


@pytest.fixture
def few_pages(monkeypatch):
    """The shipped files without most of the manual, which is slow. A test may change them."""
    files = {
        name: content
        for name, content in shipped_files().items()
        if not name.startswith("docs/") or name == "docs/runbooks.md"
    }
    monkeypatch.setattr(export, "shipped_files", lambda: files)
    return files


def ops(*options):
    done = CliRunner().invoke(main, ["ops", "ops", "--json", *options])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def changed(result):
    return {name: outcome for name, outcome in result["files"].items() if outcome != "unchanged"}


def load(name):
    return yaml.safe_load(Path("ops", name).read_text())


def edit(name, old, new):
    file = Path("ops", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def scraped_token():
    (job,) = load(PROMETHEUS)["scrape_configs"]
    return Path(job["authorization"]["credentials_file"])


def test_the_committed_prometheus_rule_is_the_generated_one_and_has_every_rule(few_pages):
    ops()
    generated = Path("ops", PROMETHEUS_RULE).read_text()
    assert generated == (ROOT / PROMETHEUS_RULE).read_text(), "run python -m evenhand.ops"
    spec = load(PROMETHEUS_RULE)["spec"]
    promtool("check", "rules", "--lint-fatal", write(Path("spec.yml"), spec))
    expressions = [rule["expr"] for group in spec["groups"] for rule in group["rules"]]
    assert sorted(expressions) == sorted(rule["expr"] for rule in rules())


def test_every_link_of_an_alert_or_a_page_leads_somewhere():
    ops()
    pages = {file.name: file.read_text() for file in Path("ops/docs").glob("*.html")}
    links = re.findall(r"/user/([\w.#]+)", Path("ops", PROMETHEUS_RULE).read_text())
    assert len(links) == sum("alert" in rule for rule in rules())
    for name, page in pages.items():
        found = re.findall(r'(?:href|src)="(?!https?:|data:)([^"]+)', page)
        links += [name + link if link.startswith("#") else link for link in found]
    for link in links:
        name, _, anchor = link.partition("#")
        assert Path("ops/docs", name).exists() and not name.endswith(".md"), link
        assert not anchor or f'id="{anchor}"' in pages[name], link


def test_options_reach_every_file_and_are_remembered(few_pages):
    url = "https://git.example.com/it's/runbooks.md?at=main"
    ops("--release=123", "--namespace=no", f"--runbook-url={url}", "--target=a:1", "--target=b:2")
    assert changed(ops()) == {}

    for name in ("deploy/kubernetes/pod-monitor.yaml", PROMETHEUS_RULE):
        metadata = load(name)["metadata"]
        assert (metadata["labels"], metadata["namespace"]) == ({"release": "123"}, "no")
    for layout in ("single", "replicas"):
        assert load(f"deploy/kubernetes/{layout}/kustomization.yaml")["namespace"] == "no"
    assert load(PROMETHEUS)["scrape_configs"][0]["static_configs"] == [{"targets": ["a:1", "b:2"]}]
    down = load(SERVICE_RULES)["groups"][0]["rules"][0]
    assert down["annotations"]["runbook_url"] == f"{url}#evenhanddown"
    promtool("check", "config", "--lint-fatal", f"ops/{PROMETHEUS}")
    promtool("test", "rules", "ops/monitoring/prometheus/tests/collapse.yml")


def test_an_instance_label_is_dropped_wherever_the_instance_is(few_pages):
    ops("--instance-label=zone")
    for file in Path("ops/monitoring/prometheus/rules").iterdir():
        lists = re.findall(r"\((instance[,|][^)]*)\)", file.read_text())
        assert lists and all(re.search(r"[ |]zone\b", labels) for labels in lists), file
    promtool("test", "rules", "ops/monitoring/prometheus/tests/collapse.yml")


@pytest.mark.usefixtures("few_pages")
class TestTheScrapesToken:
    def test_is_the_one_that_the_server_will_find_in_its_state_folder(self):
        ops("--state=elsewhere")
        assert scraped_token().is_absolute()
        assert scraped_token().read_text().strip() == stored_tokens(Path("elsewhere"))[1]

    def test_is_read_from_the_file_that_the_server_is_given(self, monkeypatch, tmp_path):
        Path("mine").write_text("read\n")
        monkeypatch.setenv("EVENHAND_READ_TOKEN_FILE", "mine")
        ops()
        assert scraped_token() == tmp_path / "mine"

    def test_is_copied_from_a_variable_to_one_private_file(self, monkeypatch):
        monkeypatch.setenv("EVENHAND_READ_TOKEN", "s3cret")
        assert "s3cret" not in json.dumps(ops())
        files = [file for file in Path("ops").absolute().rglob("*") if file.is_file()]
        assert [file for file in files if b"s3cret" in file.read_bytes()] == [scraped_token()]
        assert scraped_token().stat().st_mode & 0o077 == 0

    def test_is_never_the_token_that_writes(self, monkeypatch):
        monkeypatch.setenv("EVENHAND_TOKEN", "s3cret")
        note = ops()["notes"][0]
        assert note.endswith(f"EVENHAND_READ_TOKEN_FILE={scraped_token()}")
        assert "s3cret" not in scraped_token().read_text()


def test_edits_are_kept_and_reach_the_files_made_from_them(few_pages):
    ops()
    edit(SERVICE_RULES, "> 0.25", "> 0.75")
    edit("docs/runbooks.md", "# Runbooks", "# Runbooks\n\nCall <Sam> first.")
    assert changed(ops()) == {
        SERVICE_RULES: "edited",
        "docs/runbooks.md": "edited",
        PROMETHEUS_RULE: "written",
        "docs/runbooks.html": "written",
    }
    assert "> 0.75" in Path("ops", PROMETHEUS_RULE).read_text()
    assert "Call &lt;Sam&gt; first." in Path("ops/docs/runbooks.html").read_text()
    assert f"Kept {SERVICE_RULES}" in CliRunner().invoke(main, ["ops", "ops"]).stdout

    assert changed(ops("--force"))[SERVICE_RULES] == "overwritten"
    assert "> 0.75" not in Path("ops", PROMETHEUS_RULE).read_text()


def test_an_upgrade_replaces_only_what_was_not_edited(few_pages):
    few_pages |= {"old/untouched": b"", "old/edited": b""}
    ops()
    edit(ALERTMANAGER, "# webhook_configs", "webhook_configs")
    Path("ops/old/edited").write_text("mine")
    del few_pages["old/untouched"], few_pages["old/edited"]
    for name in (ALERTMANAGER, PROMETHEUS):
        few_pages[name] += b"# newer\n"

    expected = {ALERTMANAGER: "conflict", PROMETHEUS: "written", "old/untouched": "removed"}
    assert changed(ops()) == expected
    assert list(Path("ops/old").iterdir()) == [Path("ops/old/edited")]
    assert "# webhook_configs" not in Path("ops", ALERTMANAGER).read_text()
    proposal = Path("ops", f"{ALERTMANAGER}.new")
    assert proposal.read_bytes() == few_pages[ALERTMANAGER]
    assert changed(ops()) == {ALERTMANAGER: "conflict"}
    proposal.unlink()
    assert changed(ops()) == {ALERTMANAGER: "edited"}


def test_a_file_that_was_there_before_is_kept(few_pages):
    write(Path("ops", ALERTMANAGER), {"mine": True})
    assert ops()["files"][ALERTMANAGER] == "conflict"
    assert load(ALERTMANAGER) == {"mine": True}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["ops", "--runbook-url=docs/runbooks.md"], "is not an http"),
        (["ops", "--runbook-url=https://example.com/#top"], "without a #"),
        (["ops", "--release=My Stack"], "is not a Helm release"),
        (["ops", "--namespace="], "is not a namespace"),
        (["ops", "--target=http://127.0.0.1:3000"], "is not HOST:PORT"),
        (["ops", "--instance-label=a)"], "is not a label"),
        (["ops", "--instance-label=model"], "is not a label"),
        (["file"], "is a file"),
        (["file/ops"], "Not a directory"),
        ([str(ROOT)], "name another folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(arguments, said):
    Path("file").touch()
    done = CliRunner().invoke(main, ["ops", *arguments])
    assert (done.exit_code, said in done.stderr) == (2, True), done.output
    assert list(Path().iterdir()) == [Path("file")]


def test_a_copy_of_the_package_without_deploy_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr("evenhand.ops.shipped.SOURCE_ROOT", tmp_path)
    done = CliRunner().invoke(main, ["ops", "ops"])
    assert (done.exit_code, "no deployment files" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", [SERVICE_RULES, RECORD])
def test_a_broken_file_is_named(few_pages, name):
    ops()
    Path("ops", name).write_text("{")
    done = CliRunner().invoke(main, ["ops", "ops"])
    assert (done.exit_code, name in done.stderr) == (2, True), done.output


def test_a_second_run_keeps_the_token_and_takes_in_the_users_rules(few_pages, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("EVENHAND_READ_TOKEN", "given")
        ops()
    mine = {"groups": [{"name": "mine", "rules": [{"record": "a:b:c", "expr": "up"}]}]}
    Path("ops/monitoring/prometheus/rules/mine.yml").write_text(yaml.safe_dump(mine))
    ops()
    assert Path("ops/secrets/read-token").stat().st_mode & 0o777 == 0o600
    assert scraped_token().read_text() == "given\n"
    assert mine["groups"][0] in load("deploy/kubernetes/prometheus-rule.yaml")["spec"]["groups"]
