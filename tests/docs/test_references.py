"""What the manual names exists: pages, headings, files, options and settings."""

import pkgutil
import re

import click
import pytest

from evenhand.cli.app import main
from evenhand.core.names import name_key
from evenhand.core.settings import Settings, load_settings
from evenhand.core.tolerances import Tolerances
from tests.docs.pages import FENCED, PAGES, ROOT, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
FOLDERS = r"benchmarks|deploy|docs|evenhand|harness|monitoring|service|tests|training|\.ci"
REPOSITORY_PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w./*-]*")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda page: page.name
)
def test_paths_and_python_names_exist(page):
    """In backticks and in fenced blocks. The changelog may name what is gone."""
    text = page.read_text()
    fenced = [code for _, code in FENCED.findall(text)]
    code = "\n".join([*fenced, *re.findall(r"`([^`]+)`", FENCED.sub("", text))])
    for path in REPOSITORY_PATH.findall(code):
        assert any(ROOT.glob(path, recurse_symlinks=True)), path
    for name in re.findall(r"(?<![\w/.-])evenhand(?:\.\w+)+", code):
        assert pkgutil.resolve_name(name), name


def test_the_examples_of_equal_names_are_right():
    text = (ROOT / "docs" / "names.md").read_text()
    for heading, distinct in (("One name", 1), ("Two names", 2)):
        rows = text.partition(f"| {heading} |\n")[2].partition("\n\n")[0].splitlines()[1:]
        assert rows
        for row in rows:
            names = re.findall(r"`(.*?)`", row.split("|")[2])
            assert len(set(map(name_key, names))) == distinct, row


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in (ROOT / "docs").glob("*.md") if f"(docs/{p.name})" not in readme] == []


@each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for name, rest in re.findall(r"(?:^ *|`|\$\()evenhand ([a-z]+)([^`\n)|]*)", text, re.MULTILINE):
        command = main.get_command(click.Context(main), name)
        assert command, name
        if isinstance(command, click.Group) and rest.strip():
            command = command.commands[rest.split()[0]]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"(?<= )--[\w-]+", rest)) <= known | {"--help"}, name + rest
    for module in re.findall(r"python -m ((?:benchmarks|evenhand|tests)[\w.]+)", text):
        path = ROOT.joinpath(*module.split("."))
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module


def test_every_setting_is_listed_with_its_default():
    text = (ROOT / "docs" / "settings.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z_]+)` \| (?:`(.*?)` )?\|", text, re.MULTILINE))
    assert set(listed) == {*Settings.model_fields, *Tolerances.model_fields} - {"alerts"}
    for model in (Settings, Tolerances):
        for name in set(model.model_fields) & set(listed):
            default = model.model_fields[name].default
            if listed[name]:
                assert getattr(model(**{name: listed[name]}), name) == default, name
            else:
                assert not default, name


def test_the_examples_of_settings_load(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_SETTINGS", str(file := tmp_path / "settings.toml"))
    examples = [code for page in PAGES for _, code in blocks(page, "toml")]
    assert examples
    for code in examples:
        file.write_text(code)
        assert load_settings() != Settings.model_construct()
