"""Scores and times: codes for missing, units, and times that cannot be response times."""

import numpy as np
import pytest
from data.samples import SCORES, TIMES, assert_cells, long_table, read, said, wide_table

import thetatau as tt


@pytest.fixture
def wide():
    return wide_table()


@pytest.mark.parametrize("code", [9, 7, 99, -1, 0.5, "No Response", ".M"])
def test_a_score_code_is_refused_until_it_is_declared(code, wide):
    coded = wide.astype({"y_2": object})
    coded.loc[:2, "y_2"] = code
    with pytest.raises(ValueError, match=rf"'{code}'.* 3 cells of column 'y_2'.*missing_scores="):
        read(coded)
    with pytest.raises(ValueError, match=r"3 cells of column 'resp' for item '2'"):
        tt.read_long(long_table(coded))
    wide.loc[:2, "y_2"] = np.nan
    assert_cells(read(coded, missing_scores=[code]), wide)
    assert_cells(read(coded, missing_scores=str(code)), wide)
    assert_cells(read(coded, missing_scores={code: 0}), wide.fillna(0))


@pytest.mark.parametrize("levels", [[0, 2], [1, 2, 3], range(11)])
def test_scores_keep_their_true_labels(levels, wide):
    wide["y_1"] = np.resize(levels, len(wide))
    assert_cells(read(wide), wide)


def test_scores_far_apart_need_their_maximum_stated(wide):
    wide["y_1"] = np.resize([0, 5, 10], len(wide))
    with pytest.raises(ValueError, match="max_score="):
        read(wide)
    assert_cells(read(wide, max_score=10), wide)
    with pytest.raises(ValueError, match="limit of 30"):
        read(wide.assign(y_1=range(60)))


def test_true_and_false_are_scores(wide):
    text = wide[SCORES].map({0: "FALSE", 1: "TRUE"}.get)
    assert_cells(read(wide.assign(**text)), wide)
    assert_cells(read(wide.astype(dict.fromkeys(SCORES, bool))), wide)


@pytest.mark.parametrize("code", [99999999, 10000, 9999, np.inf, "No Response"])
def test_a_time_code_is_refused_until_it_is_declared(code, wide):
    coded = wide.astype({"RT_2": object})
    coded.loc[:2, "RT_2"] = code
    with pytest.raises(ValueError, match=rf"{code}.* 3 cells of column 'RT_2'.*missing_times="):
        read(coded)
    wide.loc[:2, "RT_2"] = np.nan
    assert_cells(read(coded, missing_times=[code]), wide)


def test_a_plausible_time_is_a_code_if_only_unscored_cells_have_it(wide):
    wide[TIMES] *= 200
    wide.loc[:3, "RT_2"] = 10000
    assert read(wide, time_unit="ms").times["2"].iloc[0] == 10
    wide.loc[:3, "y_2"] = 9
    with pytest.raises(ValueError, match=r"10000.*missing_times="):
        read(wide, time_unit="ms", missing_scores=[9])
    assert read(wide, time_unit="ms", missing_scores=[9], max_time=1e6).times["2"].iloc[0] == 10


def test_zero_and_negative_times_are_missing_and_counted(wide):
    broken = wide.copy()
    broken.loc[:1, "RT_1"], broken.loc[5, "RT_3"] = 0, -4.2
    wide.loc[:1, "RT_1"] = wide.loc[5, "RT_3"] = np.nan
    data = read(broken)
    assert_cells(data, wide)
    assert data.audit().table["time_zero"].tolist() == [2, 0, 0, 0]
    assert data.audit().table["time_negative"].tolist() == [0, 0, 1, 0]
    assert "2 zero times set to missing; 2 scores on those cells kept" in said(data)


@pytest.mark.parametrize(
    ("convert", "unit"),
    [
        (lambda s: s * 1000, None),
        (lambda s: s * 1000, "s"),
        (lambda s: np.log(s / 60), None),
        (lambda s: -s, None),
        (lambda s: s, "ms"),
        (lambda s: s, "log_s"),
        (lambda s: s, "hours"),
    ],
)
def test_a_wrong_unit_is_named(convert, unit, wide):
    with pytest.raises(ValueError, match="time_unit"):
        read(wide.assign(**convert(wide[TIMES])), time_unit=unit)


def test_minutes_or_logs_left_as_seconds_are_doubted(wide):
    for times in (wide[TIMES] / 60, np.log(wide[TIMES])):
        assert "pass time_unit" in said(read(wide.assign(**times)))


def test_either_half_of_a_cell_is_kept(wide):
    wide.loc[0, "y_1"] = wide.loc[1, "RT_1"] = np.nan
    wide.loc[2, ["y_1", "RT_1"]] = np.nan
    wide.loc[wide["country"] == "A", TIMES] = np.nan
    data = read(wide, group="country")
    assert_cells(data, wide)
    assert len(data.cells) == 239
    assert "1 group with no times: A" in said(data)


@pytest.mark.parametrize("rows", [slice(None), slice(0, None, 2)])
def test_total_time_copied_along_rows_is_refused(rows, wide):
    for column in TIMES:
        wide.loc[wide.index[rows], column] = wide["w"] * 10
    with pytest.raises(ValueError, match="Every time in the row is equal"):
        read(wide, group="country")


def test_total_time_copied_to_the_only_two_items_is_refused(wide):
    with pytest.raises(ValueError, match="share one time column"):
        read(wide.assign(RT_2=wide["RT_1"]), items=[1, 2])


def test_one_row_of_equal_times_is_reported(wide):
    wide.loc[0, TIMES] = 2
    assert "Every time in the row is equal for 1 person" in said(read(wide))


def test_two_items_sharing_a_time_column_are_refused(wide):
    with pytest.raises(ValueError, match=r"RT_1.*cannot share"):
        read(wide, scores=SCORES, times=["RT_1", "RT_1", "RT_3", "RT_10"])
    wide["RT_3"] = wide["RT_1"].where(wide.index > 9)
    with pytest.raises(ValueError, match="Items 1 and 3 share one time column"):
        tt.read_long(long_table(wide))


def test_a_total_score_is_not_taken_for_an_item(wide):
    with pytest.raises(ValueError, match=r"'y_total'.* sum of the other items"):
        read(wide.assign(y_total=wide[SCORES].sum(axis=1)))
