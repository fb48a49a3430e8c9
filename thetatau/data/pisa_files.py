"""PISA's student files, 2015 onward."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing
from .assembly import Assembly, Columns
from .assessment import Layout, Study, Treatment
from .coding import INVALID, NOT_APPLICABLE, NOT_REACHED, OMITTED, Code, Rule, Scheme, by_number
from .record import counted
from .responses import Responses
from .tables import Dialect, Source
from .timing import Clock

DOMAINS = {"math": "M", "maths": "M", "mathematics": "M", "reading": "R", "read": "R"}
DOMAINS |= {"science": "S", "scie": "S", "m": "M", "r": "R", "s": "S"}
# A letter after the question's number is a part. It is never R or V: …RC is a raw response,
# and …VS counts short visits.
SCORE_COLUMN = re.compile(r"[CD](?P<item>[MRS]A?\d{3}Q\d{2}[A-H]?)[SC]")
ITEM_COLUMN = re.compile(r"[CDP][CFGMRST]A?\d{2,3}[A-Z]?Q\d\w*")
MISSING = {5: NOT_APPLICABLE, 6: NOT_REACHED, 7: NOT_APPLICABLE, 8: INVALID, 9: OMITTED}


def _unlabelled(column: str, answers: list[Code]) -> Rule:
    """Among two-digit codes the tens are the score, so that 1 and 2 earn nothing."""
    if any((c.number or 0) >= 10 or re.match(r"0\d", c.written) for c in answers):
        return by_number({code: code // 10 for code in range(30)})
    return by_number({code: code for code in range(5)})


def _design(persons: pd.DataFrame) -> Any:
    from ..survey import pisa

    return pisa(persons)


SCHEME = Scheme(
    {code + tens: kind for code, kind in MISSING.items() for tens in (0, 90, 990)},
    {".v": NOT_APPLICABLE, ".r": NOT_REACHED, ".n": NOT_APPLICABLE, ".i": INVALID, ".m": OMITTED},
    _unlabelled,
)
LAYOUT = Layout(
    student="CNTSTUID",
    country="CNT",
    other_country="CNTRYID",
    school="CNTSCHID",
    weight="W_FSTUWT",
    is_item_column=ITEM_COLUMN.fullmatch,
    is_design_column=re.compile(r"W_FSTURWT\d+").fullmatch,
    design=_design,
)


def read_pisa(
    *files: Source,
    domain: str = "math",
    countries: Any = None,
    omitted: str = "wrong",
    not_reached: str = "missing",
    items: Columns = None,
    variables: Columns = None,
    time_unit: str = "ms",
    missing_times: Any = None,
    max_time: float | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Responses:
    """Read PISA's cognitive, timing and student questionnaire files, given in any order.

    `domain` is "math", "reading" or "science". `countries` are codes such as "CAN"; only their
    rows are loaded. `omitted` and `not_reached` are each "wrong" or "missing". `variables`
    limits the background variables kept; weights and keys always are. Items are named like
    "M033Q01". The other arguments are as in `read_wide`.
    """
    letter = DOMAINS.get(str(domain).lower())
    if letter is None:
        raise ValueError(f"domain= must be 'math', 'reading' or 'science', not {domain!r}.")
    dialect = Dialect(separator, decimal, encoding, sheet)
    assembly = Assembly(Clock(time_unit, max_time))
    study = Study(files, LAYOUT, dialect, Treatment(omitted, not_reached), assembly)
    candidates: dict[str, list[str]] = {}
    for match in map(SCORE_COLUMN.fullmatch, study.columns):
        if match and match["item"][0] == letter:
            candidates.setdefault(match["item"], []).append(match[0])
    chosen = study.choose(candidates, items, f"{domain} scores such as C{letter}033Q01S")
    time_of = {
        item: name
        for item in chosen
        for name in (f"C{item}T", f"C{item}TT")  # the later one wins
        if name in study.columns
    }
    scores = {column for item in chosen for column in candidates[item]}
    study.load(scores, set(time_of.values()), countries, variables)

    last_visit, doubtful, log = [], [], study.log
    for item in chosen:
        scored = {column: study.outcomes(column, SCHEME) for column in candidates[item]}
        column = max(scored, key=lambda name: np.count_nonzero(scored[name][0] >= 0))
        if len(scored) > 1:
            log.notes.append(f"Of {listing(scored)}, {column} has most scores and was used.")
        outcome, codes = scored[column]
        if study.add(item, outcome, {column: codes}, time_of.get(item), missing_times):
            if time_of.get(item) == f"C{item}T":
                last_visit.append(time_of[item])
            # Nobody in a small sample may have earned the codes that give two digits away.
            few = np.count_nonzero(outcome >= 0) < 200 and column.endswith("C")
            if codes.get("1") == 1 and (few or codes.keys() & {"96", "97", "98", "99"}):
                doubtful.append(column)
    if doubtful:
        log.concerns.append(
            f"{listing(doubtful)}: unlabelled codes were read as plain scores. In an item with "
            "two-digit codes, 1 and 2 mean no credit: check the codebook, or read the SPSS file."
        )
    paper = [name for name in study.columns if re.fullmatch(rf"P{letter}\d+Q\d+\w?S", name)]
    if paper:
        log.notes.append(
            f"Paper-based items, which have no times, were left out: {listing(paper, 3)}."
        )
    if last_visit:
        log.concerns.append(
            f"The times of {counted(len(last_visit), 'item')} come from T columns "
            f"({listing(last_visit, 2)}). In 2015 and 2018 those are last-visit times: the last "
            "visit to the item only. Add the timing file, whose TT columns hold total time."
        )
        warnings.warn(log.concerns[-1], stacklevel=2)
    return study.finish()
