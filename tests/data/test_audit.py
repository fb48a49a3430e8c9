"""The audit, the plot and the screening steps."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from data.samples import SCORES, TIMES, read, said, wide_table

import thetatau as tt
from thetatau.data import linked_sets


@pytest.fixture
def wide():
    return wide_table(200)


def test_the_table_agrees_with_pandas(wide):
    wide.loc[:9, "y_1"] = wide.loc[5:19, "RT_1"] = np.nan
    row = read(wide).audit().table.loc["1"]
    assert row[["score_columns", "time_column"]].tolist() == ["y_1", "RT_1"]
    assert row["codes"] == "0 -> 0, 1 -> 1"
    assert row[["scores", "score_only", "time_only", "no_data"]].tolist() == [190, 10, 5, 5]
    assert row["share_1"] == pytest.approx(wide["y_1"].mean())
    assert row["time_q95"] == pytest.approx(wide["RT_1"].quantile(0.95))


def test_clean_data_raise_no_concern(wide):
    audit = read(wide, group="country").audit()
    assert audit.concerns == audit.notes == ()
    expected = wide["y_1"].corr(wide[SCORES[1:]].sum(axis=1))
    assert audit.table["item_rest_correlation"].iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: 1, "1 item constant (one score only): 2."),
        (lambda f: np.nan, "1 item empty (no scores): 2."),
        (lambda f: f["y_2"] * 2, "1 item missing a score between others: 2."),
        (lambda f: f["y_2"] + 1, "1 item scored from above 0: 2."),
        (lambda f: 1 - f["y_2"], "miskeyed (negative item-rest correlation): 2."),
        (lambda f: f["y_2"].where(f["country"] == "B"), "unseen in some group: 2 (A)."),
        (lambda f: f["y_2"].where(f["country"] == "B", 0), "empty in a group: 2 in A."),
    ],
)
def test_a_doubtful_item_is_named(change, message, wide):
    assert message in said(read(wide.assign(y_2=change), group="country"))


def test_persons_are_printed_by_row_and_their_ids_given_on_request(wide):
    wide["ID"] = [f"secret{k}" for k in range(200)]
    wide.loc[3, SCORES], wide.loc[5, TIMES], wide.loc[8, "w"] = np.nan, 40.0, 0
    data = read(wide, weight="w").select(wide["ID"][2:])
    audit = data.audit()
    assert "secret" not in repr(data) + repr(audit) + audit._repr_html_()
    assert "equal for 1 person (row 3)" in said(data)
    assert audit.persons["row"].to_dict() == {"secret3": 1, "secret5": 3, "secret8": 6}
    flags = audit.persons.drop(columns="row").idxmax(axis=1)
    assert flags.tolist() == ["no_answers", "equal_times", "zero_weight"]


def test_ids_in_the_concerns_of_an_older_file_are_not_printed(wide):
    stored = read(wide).to_dataset()
    older = '"concerns": ["Every time in the row is equal for 1 person: secret.", "Other."]'
    stored.attrs["description"] = stored.description.replace('"concerns": []', older)
    assert tt.Responses.from_dataset(stored).audit().concerns == ("Other.",)


def test_the_booklet_pattern_is_drawn_only_if_a_cell_is_missing(wide):
    assert len(read(wide).plot().axes) == 4
    wide.loc[0, "RT_1"] = np.nan
    assert read(wide).plot().axes[0].get_title() == "Booklet pattern"


def test_an_unlinked_booklet_is_reported(wide):
    wide.loc[:99, SCORES[:2]] = wide.loc[100:, SCORES[2:]] = np.nan
    assert "2 sets that are not linked by any person: (1, 2), (3, 10)" in said(read(wide))
    wide.loc[0, "y_1"] = 1
    assert len(linked_sets(read(wide))) == 1


def test_names_stay_text_in_the_notebook_and_the_plot(wide):
    names = ["<b>", "=1+1", r"$\nonsense{$", "d"]
    data = tt.from_arrays(wide[SCORES].assign(y_1=1), wide[TIMES], items=names)
    assert "<b>" not in data.audit()._repr_html_()
    figure = data.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert {axes.get_title() for axes in figure.axes} == set(names)
    plt.close(figure)


def test_data_without_times_are_audited_and_plotted(wide):
    data = read(wide, times=None)
    assert data.audit().table["time_median"].isna().all()
    figure = data.plot()
    assert [axes.get_title() for axes in figure.axes] == ["Scores"]
    plt.close(figure)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({"seconds": 30}, lambda times: 30),
        ({"seconds": {2: 40}}, lambda times: [0, 40, 0, 0]),
        ({"fraction": 0.5}, lambda times: times.mean() / 2),
        ({"fraction": 0.9, "cap": 35}, lambda times: 35),
    ],
)
def test_rapid_responses_are_removed_and_recorded(options, threshold, wide):
    wide.loc[0, "RT_1"] = 30
    data = read(wide)
    rapid = data.times.lt(threshold(data.times))
    screened = data.screen_rapid(**options)
    assert rapid.any(axis=None)
    assert screened.scores.equals(data.scores.mask(rapid))
    assert screened.times.equals(data.times.mask(rapid))
    assert screened.audit().table["screened_rapid"].tolist() == rapid.sum().tolist()
    assert f"of {rapid.sum(axis=None)} responses" in screened.steps[0]
    assert data.steps == ()
    assert "screened_rapid" not in data.audit().table


@pytest.mark.parametrize("options", [{"seconds": 2000}, {"sd": 5}])
def test_extreme_times_go_and_their_scores_stay(options, wide):
    wide.loc[3, "RT_2"] = 4321
    data = read(wide)
    screened = data.screen_extreme(**options)
    assert screened.scores.equals(data.scores)
    assert screened.times.equals(data.times.mask(data.times == 4321))


@pytest.mark.parametrize(
    "options", [{}, {"fraction": 10}, {"seconds": -1}, {"seconds": 3, "remove": "all"}]
)
def test_unclear_screening_is_refused(options, wide):
    with pytest.raises(ValueError, match="="):
        read(wide).screen_rapid(**options)
