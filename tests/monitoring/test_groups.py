from evenhand.core.categorical import Categorical
from evenhand.core.groups import GroupRegistry
from evenhand.core.prediction_log import PredictionLog
from evenhand.core.tolerances import Tolerances


def admitted(groups, **cells):
    columns = {name: Categorical.of(values) for name, values in cells.items()}
    predicted = next(iter(columns.values())).codes * 0
    log = groups.admit(PredictionLog(("a",), predicted, groups=columns))
    return {name: [c.values[code] for code in c.codes] for name, c in log.groups.items()}


def test_spellings_are_one_group_and_a_missing_one_is_unknown():
    found = admitted(GroupRegistry(Tolerances()), Site=["Front  Door", " front door", None, " "])
    assert found == {"site": ["front door", "front door", "unknown", "unknown"]}


def test_junk_is_capped_and_cannot_crowd_out_what_is_declared():
    groups = GroupRegistry(Tolerances(max_groups=2, max_attributes=1, groups={"site": ["Lobby"]}))
    found = admitted(groups, junk=list("vwxyz"), more=list("vwxyz"), site=[*"abcd", "lobby"])
    assert found == {
        "junk": ["v", "w", "other", "other", "other"],
        "site": ["a", "b", "other", "other", "lobby"],
    }


def test_an_intersection_is_known_where_all_its_parts_are():
    groups = GroupRegistry(Tolerances(intersections=[["sex", "age"]]))
    found = admitted(groups, sex=["f", "m", None], age=["young", None, "old"])
    assert found["sex&age"] == ["f&young", "unknown", "unknown"]
