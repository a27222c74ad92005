"""The dashboards' JSON. tests/ops/test_demo.py runs their queries against Prometheus."""

import json
import re

import pytest

from evenhand.monitoring.grafana.boards import FOLDER


@pytest.fixture(params=sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def board(request):
    return json.loads(request.param.read_text())


def test_links_are_in_no_menu_and_timelines_have_no_pages(board):
    (link,) = board["links"]
    assert "placement" not in link
    assert not [panel for panel in board["panels"] if "perPage" in panel["options"]]


def test_every_series_is_of_one_chosen_deployment(board):
    variables = {variable["name"]: variable for variable in board["templating"]["list"]}
    assert variables["filters"]["type"] == "adhoc"
    queries = " ".join(target["expr"] for panel in board["panels"] for target in panel["targets"])
    selectors = re.findall(r"(?<!\$)\{[^}]*", queries)
    assert selectors
    for name in ("cluster", "namespace"):
        assert not (variables[name]["multi"] or variables[name]["includeAll"])
        assert [each for each in selectors if f'{name}=~"${name}"' not in each] == []
