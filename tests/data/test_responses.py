import dataclasses
import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from data.samples import SCORES, TIMES, read, wide_table

import thetatau as tt


@pytest.fixture
def wide():
    return wide_table().assign(zone=np.arange(60) // 6 + 1, half=np.arange(60) % 2)


def jackknife(persons):
    return tt.survey.jackknife_zones(persons, "w", "zone", "half")


def test_data_cannot_be_changed(wide):
    data = pickle.loads(pickle.dumps(read(wide, weight="w", group="country")))
    persons, groups = data.persons, data.groups
    persons["w"], persons.index.name, groups[0] = 0.0, "other", "A"
    assert data.persons.index.name == "ID"
    assert data.groups[0] == "B"
    np.testing.assert_array_equal(data.weights, wide["w"])
    with pytest.raises(ValueError, match="read-only"):
        data.cells.score[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.items = None


def test_select_agrees_with_pandas(wide):
    wide[SCORES + TIMES] = wide[SCORES + TIMES].mask(np.random.default_rng(1).random((60, 8)) < 0.4)
    data = read(wide, group="country", design=jackknife)
    ids, items = wide["ID"][[7, 2, 30]].tolist(), ["10", "1"]
    chosen = data.select(persons=ids, items=items)
    pd.testing.assert_frame_equal(chosen.scores, data.scores.loc[ids, items])
    pd.testing.assert_frame_equal(chosen.times, data.times.loc[ids, items])
    np.testing.assert_array_equal(chosen.weights, wide["w"][[7, 2, 30]])
    assert list(chosen.groups.categories) == ["A", "B"]
    assert chosen.steps == ("Selected 3 of 60 persons and 2 of 4 items.",)

    mask = data.persons["country"] == "A"
    for given in (mask, mask[::-1], mask.to_numpy(), data.groups == "A"):
        pd.testing.assert_frame_equal(data.select(given).times, data.times[mask])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"items": ["9"]}, "No such item: '9'"),
        ({"persons": [101, 101]}, "once"),
        ({"persons": [True, False]}, "2 entries for 60 persons"),
        ({"persons": []}, "no persons"),
    ],
)
def test_a_bad_selection_is_refused(choice, message, wide):
    with pytest.raises(ValueError, match=message):
        read(wide).select(**choice)


def test_added_variables_align_by_id_and_reach_the_design(wide):
    age = pd.Series(range(60), index=wide["ID"], name="age")
    data = read(wide, design=jackknife).with_persons(age[::-1])
    assert data.persons["age"].tolist() == data.design.persons["age"].tolist() == list(range(60))
    with pytest.raises(ValueError, match="with_design"):
        data.with_persons(age.rename("w"))


def test_joined_labels_stay_unique():
    index = pd.MultiIndex.from_tuples([("a/b", "c"), ("a", "b/c")])
    assert len(set(tt.from_arrays([[0], [1]], persons=index).person_labels)) == 2


@pytest.mark.parametrize("key", ["ID", "text", ["country", "ID"], None])
def test_netcdf_restores_everything(key, wide, tmp_path):
    def cycle(*values):
        return [values[k % len(values)] for k in range(60)]

    wide = wide.assign(
        text=[f"{k:03}" for k in range(60)],
        flag=cycle(True, False),
        maybe=pd.array(cycle(True, None), "boolean"),
        count=pd.array(cycle(2**60 + 1, None), "Int64"),
        small=np.float32(0.1),
        name=cycle("é", "", None),
        nothing=pd.array(cycle(None), "str"),
        mixed=pd.Series(cycle(1, "1", 2.5, np.nan), dtype=object),
        level=pd.Categorical(cycle("hi", None), ["lo", "hi"], ordered=True),
        band=pd.cut(wide["w"], [0, 10, 20]),
        day=cycle(datetime.date(2019, 5, 1)),
        start=pd.to_datetime(cycle("2019-05-01 09:30", None)),
        zoned=pd.to_datetime(cycle("2019-05-01 09:30", None)).tz_localize("Europe/Oslo"),
        length=pd.to_timedelta(cycle(90, None), unit="s"),
        **{"km/h": 1.5, "person": 1},
    )
    wide.loc[0, "RT_1"] = 0
    if key is None:
        wide = wide.rename(columns={"person": "item"})
    data = read(wide, person=key, weight="w", group="country", school="zone", design=jackknife)
    truth = xr.Dataset(
        {"theta": ("person", np.arange(60.0)), "rho": 0.3},
        {"person": data.person_labels, "item": data.items.tolist()},
        {"model": "m2"},
    )
    data = dataclasses.replace(data, truth=truth).screen_rapid(seconds=30)
    data.to_dataset().to_netcdf(tmp_path / "data.nc", engine="h5netcdf")
    back = tt.Responses.from_dataset(xr.load_dataset(tmp_path / "data.nc"))

    for name in ("persons", "scores", "times"):
        pd.testing.assert_frame_equal(getattr(back, name), getattr(data, name), check_exact=True)
    xr.testing.assert_identical(back.truth, truth)
    assert repr(back.audit()) == repr(data.audit())
    values = data.scores[["1", "2"]].fillna(0).to_numpy()
    np.testing.assert_array_equal(back.design.deviations(values), data.design.deviations(values))
    assert back.select(back.groups == "A").truth["theta"].values.tolist() == list(range(1, 60, 2))


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="format 2"):
        tt.Responses.from_dataset(xr.Dataset(attrs={"description": '{"format": 2}'}))


def test_reading_imports_nothing_heavy():
    code = (
        "import sys, thetatau as tt; repr(tt.from_arrays([[0, 1]], [[20, 30]]));"
        "print({'pymc', 'arviz', 'matplotlib', 'pyreadstat', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_added_variables_are_matched_by_their_id_column():
    data = read(wide_table().assign(ID=np.arange(1, 61)))
    ids = np.arange(100, 0, -1)
    table = pd.DataFrame({"ID": ids, "x": 10 * ids})
    for added in (data.with_persons(table), tt.from_arrays(data.scores, persons=table)):
        assert added.persons["x"].tolist() == list(range(10, 610, 10))
        assert "ID" not in added.persons.columns


@pytest.mark.parametrize(
    "use",
    [
        lambda data, table: data.with_persons(table[["x"]]),
        lambda data, table: data.with_persons(table.sort_values("ID")["x"]),
        lambda data, table: data.select(table["ID"] > 20),
        lambda data, table: tt.from_arrays(data.scores, persons=table[["x"]]),
        lambda data, table: tt.from_arrays(data.scores, weight=table["x"]),
        lambda data, table: tt.from_arrays(data.scores, data.times.reset_index(drop=True)),
    ],
)
def test_row_numbers_are_not_taken_for_ids(use):
    data = read(wide_table().assign(ID=np.arange(60)[::-1]))
    table = pd.DataFrame({"ID": np.arange(100)[::-1], "x": np.arange(1, 101)})
    with pytest.raises(ValueError, match=r"labelled by ID, but .* has row numbers"):
        use(data, table)


def test_ids_from_zero_are_not_taken_for_row_numbers(wide):
    table = pd.DataFrame({"x": np.arange(60)}, pd.Index(np.arange(60)[::-1], name="ID"))
    with pytest.raises(ValueError, match="responses have row numbers"):
        tt.from_arrays(wide[SCORES], persons=table)
    with pytest.raises(ValueError, match="responses have row numbers"):
        tt.from_arrays(wide[SCORES]).with_persons(table)


def test_data_without_ids_match_their_own_row_numbers(wide):
    data = read(wide, person=None)
    added = data.with_persons(wide.sort_values("w")["w"].rename("x"))
    assert added.persons["x"].tolist() == wide["w"].tolist()
    part, table = data.select([7, 3]), wide["w"].rename("x")
    with pytest.raises(ValueError, match=r"rename_axis\('person'\)"):
        part.with_persons(table)
    added = part.with_persons(table.rename_axis("person"))
    assert added.persons["x"].tolist() == wide["w"][[7, 3]].tolist()


@pytest.mark.parametrize(
    "use",
    [
        lambda data, table: data.with_persons(table[["x"]]),
        lambda data, table: data.with_persons(table.sort_values("x", ascending=False)["x"]),
        lambda data, table: data.select(table["x"] > 20),
        lambda data, table: tt.from_arrays(data.scores, persons=table[["x"]]),
        lambda data, table: tt.from_arrays(data.scores, weight=table["x"]),
        lambda data, table: data.with_design(tt.survey.strata_and_clusters(table[["x"]], "x")),
    ],
)
@pytest.mark.parametrize("kept", [lambda x: x != 80, lambda x: x.between(2, 61)])
def test_a_filtered_tables_row_numbers_are_not_taken_for_ids(use, kept):
    data = read(wide_table().assign(ID=np.roll(np.arange(1, 61), 7)))
    table = pd.DataFrame({"x": np.arange(1, 101)})
    with pytest.raises(ValueError, match=r"labelled by ID, but .* has row numbers"):
        use(data, table[kept(table["x"])])


def test_filtered_responses_without_ids_are_not_matched_to_ids(wide):
    table = wide.assign(ID=np.arange(1, 61)).set_index("ID")[["w"]]
    some = wide[wide.index % 3 > 0].drop(columns="w")
    for use in (
        lambda: tt.from_arrays(some[SCORES], persons=table),
        lambda: read(some, person=None).with_persons(table),
    ):
        with pytest.raises(ValueError, match="responses have row numbers"):
            use()


@pytest.mark.parametrize("name", [None, "ID"])
def test_unnamed_numbers_that_are_exactly_the_ids_match_in_any_order(wide, name):
    some = wide[wide.index % 3 > 0].drop(columns="ID").sample(frac=1, random_state=1)
    x = some["w"].sort_values().rename("x")
    for data, table in (some.rename_axis(name), x), (some, x.rename_axis(name)):
        added = read(data, person=None).with_persons(table)
        assert added.persons["x"].tolist() == some["w"].tolist()
