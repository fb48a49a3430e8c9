import csv

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from thetatau import survey
from thetatau._files import atomic_path

READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "parquet": pd.read_parquet,
    "xlsx": pd.read_excel,
    "sav": lambda path: pyreadstat.read_sav(path)[0],
    "dta": lambda path: pyreadstat.read_dta(path)[0],
}
TEXT = ["=1+1", "007", "-5", "@home", "-2+3", "a;=1", 'Māori, "x"', "+1.5e3"]


def test_rescale_uses_one_line_for_all_columns(values, zones):
    scaled = survey.rescale(values[::-1], weights=zones)
    assert_allclose(survey.mean(scaled, zones).estimate, 500)
    assert_allclose(survey.sd(scaled, zones).estimate, 100)
    assert_allclose(scaled, values[::-1] * scaled.attrs["slope"] + scaled.attrs["intercept"])


def test_link_undoes_a_linear_change_on_the_shared_persons(values, zones):
    ours = ((values - 480) / 90)[:200][::-1]
    assert_frame_equal(survey.link(ours, values, weights=zones.weights), values[:200][::-1])
    with pytest.raises(ValueError, match="Only 0 of 200"):
        survey.link(ours, values.set_axis(values.index + 5000))


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("kind", ["zones", "fay", "strata"])
def test_an_export_rebuilds_the_analysis(suffix, values, design, build, tmp_path):
    path = tmp_path / f"values.{suffix}"
    survey.export(values[::-1], path, design=design, persons=["region"])
    back = READERS[suffix](path).set_index("id")
    assert_frame_equal(
        survey.mean(back[values.columns], build(back), "region"),
        survey.mean(values, design, "region"),
    )


def test_an_exported_domain_remembers_the_clusters_it_lacks(persons, values, tmp_path):
    design = survey.strata_and_clusters(persons, "w", "stratum", "school")
    north = values[persons.region == "north"]
    survey.export(north, tmp_path / "north.csv", design=design)
    back = pd.read_csv(tmp_path / "north.csv", index_col="id")
    rebuilt = survey.strata_and_clusters(back, "w", "stratum", "school")
    assert_frame_equal(survey.mean(north, rebuilt), survey.mean(north, design.subset(north.index)))


def test_one_value_can_be_exported_but_none_overwritten(persons, values, tmp_path):
    survey.export(values[["PV1"]], tmp_path / "one.csv")
    assert pd.read_csv(tmp_path / "one.csv").columns.tolist() == ["id", "PV1"]
    with pytest.raises(ValueError, match="Two different columns are called 'PV1'"):
        survey.export(values + 1, tmp_path / "two.csv", persons=persons)


def test_csv_disarms_formulas_and_nothing_else(tmp_path):
    frame = pd.DataFrame({"=name": -0.1}, pd.CategoricalIndex(TEXT, name="id"))
    survey.write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "'=name"]
    assert [row[0] for row in rows] == ["'=1+1", "007", "-5", "'@home", "'-2+3", *TEXT[5:]]
    assert {row[1] for row in rows} == {"-0.1"}


def test_excel_holds_text_as_text(tmp_path):
    survey.write_table(pd.DataFrame({"=name": TEXT}), tmp_path / "t.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *TEXT]]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_statistical_formats_keep_ids_and_label_odd_names(suffix, tmp_path):
    names = ["2.5%", "a b", "a_b", "A_B", "in", "x" * 40]
    frame = pd.DataFrame(np.arange(48.0).reshape(8, 6), pd.Index(TEXT, name="id"), names)
    frame = frame.assign(
        big=2**60 + 1, flag=True, some=pd.array([1, None] * 4), text=["a", None] * 4
    )
    survey.write_table(frame, tmp_path / f"t.{suffix}")
    back, facts = getattr(pyreadstat, f"read_{suffix}")(tmp_path / f"t.{suffix}")
    assert facts.column_labels == ["id", *frame.columns]
    assert back["id"].tolist() == TEXT
    assert_allclose(back["a_b"], frame["a_b"])
    assert back["big"][0] == str(2**60 + 1)
    assert back["some"].isna().sum() == 4
    assert back["text"].tolist() == ["a", ""] * 4


@pytest.mark.parametrize("suffix", READERS)
def test_result_tables_can_be_written(suffix, persons, values, zones, tmp_path):
    table = survey.percentile(values, [10, 90], zones, ["region", persons.x.round(-1)])
    survey.write_table(table, tmp_path / f"t.{suffix}")
    back = READERS[suffix](tmp_path / f"t.{suffix}")
    assert back.columns[:3].tolist() == ["region", "x", "percent"]
    assert_allclose(back["se"], table["se"])


def test_a_failed_write_leaves_the_old_file(values, tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match=r"end it in \.csv"):
        survey.write_table(values, tmp_path / "values.txt")
    with pytest.raises(ValueError, match="create the folder"):
        survey.write_table(values, tmp_path / "absent" / "values.csv")
