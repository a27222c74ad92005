import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.core.categorical import MISSING, Categorical
from evenhand.core.errors import BadInput
from evenhand.core.groups import GroupRegistry, common_spellings, merge_equal_groups, rows_of_group
from evenhand.core.log_reader import read_log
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


def test_equal_names_are_one_group_shown_in_its_first_spelling():
    groups = GroupRegistry(Tolerances())
    found = admitted(groups, **{"Age Band": ["18-24", "18 - 24", "25_34"]})
    assert found == {"age band": ["18-24", "18-24", "25_34"]}
    assert admitted(groups, age_band=["25-34", "18_24"]) == {"age band": ["25_34", "18-24"]}


def test_a_declared_spelling_is_the_one_shown():
    tolerances = Tolerances(groups={"age-band": ["Over 65"]}, intersections=[["Age_Band", "sex"]])
    found = admitted(GroupRegistry(tolerances), age_band=["over-65"], sex=["F"])
    assert found == {"age-band": ["over 65"], "sex": ["f"], "age-band&sex": ["over 65&f"]}


def test_stored_groups_with_equal_names_keep_their_own_codes():
    stored = {"site": ["unknown", "north-east", "north east"]}
    groups = GroupRegistry(Tolerances(), stored)
    assert admitted(groups, site=["North East", "north-east"]) == {
        "site": ["north east", "north-east"]
    }
    assert groups.values == {"site": tuple(stored["site"])}


SITES = st.sampled_from([None, "a b", "A-B", "a_b", "c", "C", "d 1", "d -1", "e", "f", "Other"])


@settings(derandomize=True, deadline=None)
@given(st.lists(SITES, min_size=2, max_size=20), st.integers(1, 19), st.integers(1, 4))
def test_batching_does_not_change_the_groups(cells, cut, places):
    def play(*batches):
        groups = GroupRegistry(Tolerances(max_groups=places, groups={"site": []}))
        found = [admitted(groups, site=batch) for batch in batches if batch]
        sizes = map(len, filter(None, batches))
        return [
            g for f, n in zip(found, sizes, strict=True) for g in f.get("site", ["unknown"] * n)
        ]

    assert play(cells) == play(cells[:cut], cells[cut:])


def test_columns_of_a_data_set_are_merged_by_the_same_rule():
    merged = merge_equal_groups(
        {
            "Age Band": Categorical.of(["18-24", None, "18 24", None]),
            "age_band": Categorical.of([None, "18_24", None, None]),
        }
    )
    assert list(merged) == ["age band"]
    assert merged["age band"].values == ("18-24",)
    assert merged["age band"].codes.tolist() == [0, 0, 0, MISSING]


def test_a_references_group_is_found_in_the_spelling_of_live_traffic():
    sites = Categorical.of(["north-east", "south", None])
    log = PredictionLog(("a",), sites.codes * 0, groups={"shop site": sites})
    assert rows_of_group(log, "shop_site", "north east").tolist() == [True, False, False]
    assert not rows_of_group(log, "shop_site", "west").any()


def test_thousands_are_not_their_leading_digits():
    sizes = ["1", "1,000", "10", "10.000"]
    assert admitted(GroupRegistry(Tolerances()), size=sizes) == {"size": sizes}


def test_groups_held_apart_stay_apart_in_a_blank_copy_and_in_intersections():
    stored = {"cam": ["unknown", "z", "cam-1", "cam_1"], "cam&sex": ["unknown", "cam-1&f"]}
    groups = GroupRegistry(Tolerances(intersections=[["cam", "sex"]]), stored)
    assert groups.blank_copy().values == {"cam": ("unknown", "cam-1", "cam_1")}
    assert admitted(groups, cam=["cam_1"], sex=["f"])["cam&sex"] == ["cam_1&f"]


def test_versions_share_one_spelling_except_for_names_that_one_holds_apart():
    new = {"camera site": ["unknown", "north gate"], "cam": ["unknown", "cam 1"]}
    old = {"camera-site": ["unknown", "north_gate", "dock"], "cam": ["unknown", "cam-1", "cam_1"]}
    assert common_spellings(GroupRegistry(Tolerances(), values) for values in (new, old)) == {
        "camera site": ["unknown", "north gate", "dock"],
        "cam": ["unknown", "cam 1", "cam-1", "cam_1"],
    }


def test_two_columns_of_one_attribute_may_not_disagree():
    header = b"predicted,group_Camera Site,group_camera_site\n"
    assert len(read_log(header + b"a,dock,\na,,gate\na,Dock,dock\n")) == 3
    with pytest.raises(BadInput, match=r"row 3: .* are one attribute, but give it two groups"):
        read_log(header + b"a,dock,\na,dock,gate\n")
