from monitoring.groups import Groups
from monitoring.log import Column, Log
from monitoring.tolerances import Tolerances


def admitted(groups, **cells):
    columns = {name: Column.of(values) for name, values in cells.items()}
    predicted = next(iter(columns.values())).codes * 0
    log = groups.admit(Log(("a",), predicted, groups=columns))
    return {name: [c.values[code] for code in c.codes] for name, c in log.groups.items()}


def test_spellings_are_one_group_and_a_missing_one_is_unknown():
    found = admitted(Groups(Tolerances()), Site=["Front  Door", " front door", None, " "])
    assert found == {"site": ["front door", "front door", "unknown", "unknown"]}


def test_junk_is_capped_and_cannot_crowd_out_what_is_declared():
    groups = Groups(Tolerances(max_groups=2, max_attributes=1, groups={"site": ["Lobby"]}))
    found = admitted(groups, junk=list("vwxyz"), more=list("vwxyz"), site=[*"abcd", "lobby"])
    assert found == {
        "junk": ["v", "w", "other", "other", "other"],
        "site": ["a", "b", "other", "other", "lobby"],
    }


def test_an_intersection_is_known_where_all_its_parts_are():
    groups = Groups(Tolerances(intersections=[["sex", "age"]]))
    found = admitted(groups, sex=["f", "m", None], age=["young", None, "old"])
    assert found["sex&age"] == ["f&young", "unknown", "unknown"]
