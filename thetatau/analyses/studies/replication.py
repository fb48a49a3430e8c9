"""What a worker does: draw one data set, fit it in every way, and record the estimates."""

import itertools
import pickle
import time
import warnings
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ... import scoring
from ..._messages import unknown
from ...data import Responses
from ...inference import ConvergenceWarning, Fitted, fit
from ...inference.runtime import running
from ...models import NAMED_MODELS, describe
from ...simulation import simulate
from .plan import ALL_MODELS, VALUES, Plan, Task, call, compares_models
from .targets import targets

OK, UNCONVERGED, FAILED = STATUSES = ("ok", "unconverged", "failed")
LABELS = ("model", "method", "parameter", "entry")
_OF_THE_FIT = ("eap_reliability", "average_se", "log_likelihood", "bic")


def generate(plan: Plan, task: Task) -> Responses:
    generator = list(plan.generators.values())[task.generator]
    values, seed = plan.conditions[task.condition].values, plan.seed_for(task, "data")
    if callable(generator):
        data = call(generator, values | {"seed": seed}, condition=dict(values))
        if not isinstance(data, Responses):
            raise TypeError(f"The generator returned a {type(data).__name__}, not Responses.")
        return data
    arguments = generator | plan.for_simulate(task.condition)
    if arguments.get("parameters") not in ("prior", "posterior"):
        arguments.setdefault("parameter_seed", plan.seed_for(None, "parameters"))
    return simulate(**arguments, seed=seed)


def replicate(payload: bytes, task: Task, expected_version: str) -> pd.DataFrame:
    """A row per estimate, and in `attrs["fits"]` a record of every fit.

    The plan is unpickled anew, so that nothing a function keeps can carry over to another task.
    """
    if (found := version("thetatau")) != expected_version:
        raise RuntimeError(f"A worker has thetatau {found}, not {expected_version}. Install that.")
    plan: Plan = pickle.loads(payload)
    with running(cores=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # recorded as the fit's status
        try:
            data = generate(plan, task)
        except MemoryError:
            raise
        except Exception as error:
            return all_failed(plan, f"In the generator: {_worded(error)}")
        replication = _Replication(plan, task, data)
        for method in plan.methods:
            replication.fit_all(method)
    return _table(replication.rows, replication.records)


def all_failed(plan: Plan, message: str) -> pd.DataFrame:
    models = [*plan.models, *[ALL_MODELS] * any(map(compares_models, plan.statistics.values()))]
    pairs = itertools.product(plan.methods, models)
    return _table([], [[model, method, FAILED, message, np.nan] for method, model in pairs])


def _table(rows: list[pd.DataFrame], records: list[list[Any]]) -> pd.DataFrame:
    table = pd.concat(rows, ignore_index=True) if rows else pd.DataFrame()
    types = dict.fromkeys(LABELS, "str") | dict.fromkeys(VALUES, "float64")
    table = table.reindex(columns=list(types)).astype(types)
    table.attrs = {"fits": records}
    return table


def _worded(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


class _Replication:
    def __init__(self, plan: Plan, task: Task, data: Responses) -> None:
        self.plan, self.task, self.data = plan, task, data
        self.condition = plan.conditions[task.condition].values
        self.rows: list[pd.DataFrame] = []
        self.records: list[list[Any]] = []

    def fit_all(self, method: str) -> None:
        fits: dict[str, xr.DataTree] = {}
        for model in self.plan.models:
            started, rows = time.perf_counter(), []
            try:
                result = self._fit(model, method, fits)
                rows.append(_parameter_rows(result, self.data.truth, self.plan))
                fits[model], problems = result, Fitted(result).problems
                status = UNCONVERGED if problems else OK
            except MemoryError:
                raise
            except Exception as error:
                status, problems = FAILED, [_worded(error)]
            if status != FAILED:
                problems += self._statistics(model, method, rows, fit=result, fits=dict(fits))
            self._record(model, method, status, problems, rows, started)

        if any(map(compares_models, self.plan.statistics.values())):
            started, rows = time.perf_counter(), []
            if len(fits) < len(self.plan.models):
                status, problems = FAILED, ["One of the fits to compare failed."]
            else:
                status = UNCONVERGED if any(Fitted(f).problems for f in fits.values()) else OK
                problems = self._statistics(ALL_MODELS, method, rows, fits=fits)
            self._record(ALL_MODELS, method, status, problems, rows, started)

    def _call(self, function: Callable[..., Any], purpose: list[str], **named: Any) -> Any:
        offered = {"data": self.data, "condition": dict(self.condition), **self.condition}
        return call(function, {}, **offered, **named, seed=self.plan.seed_for(self.task, *purpose))

    def _fit(self, label: str, method: str, fits: dict[str, xr.DataTree]) -> xr.DataTree:
        model, truth = self.plan.models[label], self.data.truth
        if callable(model):
            model = self._call(model, ["model", label, method], fits=dict(fits))
            if isinstance(model, xr.DataTree):
                return model
        else:
            options = {name: value for name, value in model.items() if name != "model"}
            if (NAMED_MODELS[model["model"]] | options).get("regression") and truth is not None:
                if "coefficient" in truth and "covariates" not in options | truth.attrs:
                    raise ValueError("The generator has covariates but no formula. Name them here.")
                options.setdefault("covariates", truth.attrs.get("covariates"))
            if isinstance(anchor := options.get("anchor"), str):
                options["anchor"] = truth if anchor == "truth" else fits.get(anchor)
                if options["anchor"] is None:
                    raise ValueError(f"Its anchor, {anchor}, is not there to use.")
            model = describe(model["model"], self.data, **options)
        settings = self.plan.methods[method]
        if settings["method"] == "ml" and not self.plan.statistics:
            settings = {"draws": 10} | settings  # nothing will read them
        seed = self.plan.seed_for(self.task, "fit", label, method)
        return fit(model, **settings, cores=1, seed=seed, progress=False)

    def _statistics(self, model: str, method: str, rows: list[Any], **named: Any) -> list[str]:
        """Add each statistic's rows, and return the errors."""
        errors = []
        for name, statistic in self.plan.statistics.items():
            if compares_models(statistic) == (model == ALL_MODELS):
                try:
                    value = self._call(statistic, ["statistic", name, model, method], **named)
                    rows.append(_statistic_rows(value, self.plan.level).assign(parameter=name))
                except MemoryError:
                    raise
                except Exception as error:
                    errors.append(f"In the statistic {name}: {_worded(error)}")
                    rows.append(pd.DataFrame({"parameter": [name], "entry": ""}))
        return errors

    def _record(
        self, model: str, method: str, status: str, problems: Any, rows: Any, started: float
    ) -> None:
        self.rows += [table.assign(model=model, method=method) for table in rows if len(table)]
        seconds = time.perf_counter() - started
        self.records.append([model, method, status, "\n".join(problems), seconds])


def _parameter_rows(result: xr.DataTree, truth: xr.Dataset | None, plan: Plan) -> pd.DataFrame:
    fitted = Fitted(result)
    if not plan.parameters:
        return pd.DataFrame()
    # An edit can change what a parameter means.
    true = {} if truth is None or fitted.edited else targets(truth, fitted.description)
    summary = scoring.summary(result, level=plan.level)
    if not fitted.edited and fitted.description.specification.anchor is not None:
        summary = summary[summary["se"].notna() | summary["estimate"].isna()]  # not the fixed
    by_label: dict[str, float] = {}
    for name, estimate in fitted.group("estimates").items():
        if (value := true.get(str(name))) is not None and set(value.dims) <= set(estimate.dims):
            if value.ndim:
                value = value.reindex_like(estimate)
            axes = [map(str, estimate[dim].values) for dim in estimate.dims]
            labels = [f"{name}[{', '.join(at)}]" if at else name for at in itertools.product(*axes)]
            spread = value.variable.set_dims(estimate.sizes).values.ravel()
            by_label |= zip(map(str, labels), spread, strict=True)
    columns = ["estimate", "se", "lower", "upper"]
    rows = [
        [*label.removesuffix("]").partition("[")[::2], by_label.get(label, np.nan), *values]
        for label, values in zip(summary.index, summary[columns].to_numpy(), strict=True)
    ]
    overall = dict(scoring.statistics(result)) if fitted.has("scores") else {}
    rows += [[name, "", np.nan, overall[name]] for name in _OF_THE_FIT if name in overall]
    for name in "theta", "tau":
        if name in true and name in (scores := fitted.group("scores")):
            error = scores[name] - true[name]  # matched by person
            rows.append([f"{name}_rmse", "", np.nan, np.sqrt(np.mean(error.values**2))])
    if plan.parameters is not True:
        rows = [row for row in rows if row[0] in plan.parameters]
    padded = [row + [np.nan] * (7 - len(row)) for row in rows]
    return pd.DataFrame(padded, columns=["parameter", "entry", "truth", *columns])


def _statistic_rows(value: Any, level: float) -> pd.DataFrame:
    """From a number, numbers by name, one estimate's details, or a table of those."""
    details = {*VALUES, "df"}
    if isinstance(value, xr.DataArray):
        value = value.to_series() if value.ndim else value.item()
    if isinstance(value, Mapping | pd.Series):
        value = dict(value.items())
        if {"estimate", "p_value"} & set(value):
            if extra := [key for key in value if key not in details]:
                raise unknown("detail of an estimate", extra, sorted(details))
            value = pd.DataFrame({key: [float(part)] for key, part in value.items()}, [""])
        else:
            value = pd.DataFrame({"estimate": [float(part) for part in value.values()]}, [*value])
    elif not isinstance(value, pd.DataFrame):
        value = pd.DataFrame({"estimate": [float(value)]}, [""])
    if not {"estimate", "p_value"} & set(value.columns):
        raise ValueError("A table needs a column `estimate` or `p_value`.")
    if "sampling_se" in value:  # a table of `survey`, whose intervals are 95% at any level
        value = value.drop(columns=["lower", "upper"], errors="ignore")
    table = value.reindex(columns=[*VALUES, "df"]).astype(float)
    margin = special.stdtrit(table.pop("df").fillna(np.inf), (1 + level) / 2) * table["se"]
    for end, sign in ("lower", -1), ("upper", 1):
        table[end] = table[end].fillna(table["estimate"] + sign * margin)
    entries = [", ".join(map(str, at)) if isinstance(at, tuple) else str(at) for at in table.index]
    return table.assign(entry=entries)
