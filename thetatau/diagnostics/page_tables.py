"""The report's tables: numbers rounded for reading, as plain text."""

from dataclasses import dataclass

import pandas as pd

MOST_ROWS = 2000


@dataclass(frozen=True)
class Table:
    """Cells as plain text, which the template escapes."""

    caption: str
    header: list[str]
    numeric: list[bool]
    rows: list[list[str]]


def as_texts(values: pd.Series) -> pd.Series:
    """A column as it is shown."""
    if values.dtype == bool:
        return values.map({True: "yes", False: ""})
    if not pd.api.types.is_numeric_dtype(values):
        return values.astype(object).where(values.notna(), "").map(str)
    sizes = values.abs().dropna()
    style = "{:z,.3f}"
    if (sizes % 1 == 0).all() and (sizes > 1).any():
        style = "{:,.0f}"
    elif sizes.median() >= 10:
        style = "{:,.1f}"
    is_p = values.name == "p" or str(values.name).endswith("_p")
    if not is_p and 0 < sizes.median() < 0.005:
        style = "{:#.3g}"

    def text(value: float) -> str:
        if pd.isna(value):
            return ""
        if is_p and value < 0.001:
            return "< 0.001"
        # Coefficients are per unit of their covariates, so one column can hold any size.
        tiny = 0 < abs(value) < 0.01 and values.name in ("estimate", "se", "lower", "upper")
        return ("{:#.2g}" if tiny else style).format(value).replace("-", "−")

    return values.astype(object).map(text)


def as_table(
    caption: str,
    frame: pd.DataFrame,
    most: int = MOST_ROWS,
    *,
    index: bool = True,
    numeric: bool = False,
) -> Table:
    if len(frame) > most:
        caption += f" (the first {most:,} of {len(frame):,} rows)"
    frame, header, right, columns = frame.head(most), [], [], []
    for level, name in enumerate(frame.index.names if index else []):
        header.append(str(name or ""))
        right.append(False)
        columns.append([str(label) for label in frame.index.get_level_values(level)])
    for name, values in frame.items():
        columns.append(list(as_texts(values)))
        header.append(str(name).replace("_", " "))
        right.append(numeric or values.dtype.kind in "iuf")
    return Table(caption, header, right, [list(row) for row in zip(*columns, strict=True)])
