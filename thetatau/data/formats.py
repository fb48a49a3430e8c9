"""Delimited text, Excel and Parquet files."""

import bz2
import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .._messages import listing
from ..survey.columns import level_name
from .limits import require_within_limit
from .record import counted
from .spelling import interpret
from .tables import HEADER_SEARCH_ROWS, Dialect, Recogniser, Rows, Table, header_merit

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SEPARATORS = ",;\t| "
DAMAGE = (
    pa.ArrowInvalid,
    csv.Error,
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def explained(path: Path, kind: str, *more: type[Exception]) -> Iterator[None]:
    """Say which file a library failed on."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"The text of {path.name} is in another encoding than expected ({error}). Save it as "
            "UTF-8, or pass encoding=, such as 'cp1252' (Windows) or 'utf-16'."
        ) from error
    except (*DAMAGE, *more) as error:
        raise ValueError(
            f"Could not read {path.name} as {kind}: {error}. Check that the file is whole and "
            "that its suffix names its format."
        ) from error


class DelimitedTable(Table):
    """CSV and its relatives. The separator is the one under which the wanted names appear."""

    def __init__(self, path: Path, wanted: Recogniser, dialect: Dialect) -> None:
        self.path, self.dialect = path, dialect
        self.open = OPENERS.get(path.suffix.lower(), open)
        self.encoding = dialect.encoding or "utf-8"
        candidates = []
        with (
            explained(path, "delimited text", LookupError),
            self.open(path, "rt", encoding=self.encoding) as file,
        ):
            head = [line.lstrip("\ufeff") for line in islice(file, HEADER_SEARCH_ROWS)]
        if any("\0" in line for line in head):
            raise ValueError(
                f"{path.name} is not {self.encoding} text. Pass encoding= (such as 'utf-16-le'), "
                "or give it the suffix of its format."
            )
        for separator in dialect.separator or SEPARATORS:
            reader = csv.reader(head, delimiter=separator)
            try:
                for cells in reader:
                    hits, filled = header_merit(cells, wanted)
                    # A sentence splits at spaces too, so spaces need more evidence.
                    bare = hits * 2 > filled and set("".join(cells)).isdisjoint(SEPARATORS)
                    if separator != " " or dialect.separator or bare:
                        candidates.append(((hits, filled), separator, reader.line_num, cells))
            except csv.Error:  # A wrong separator can make one endless field.
                continue
        if not any(filled for (_, filled), *_ in candidates):
            raise ValueError(f"{path.name} is empty.")
        _, self.separator, self.skip, header = max(candidates, key=lambda found: found[0])
        super().__init__(path.name, header)
        self.has_rows = len(head) > self.skip or len(head) == HEADER_SEARCH_ROWS
        if self.skip > 1:
            self.notes.append(f"The header of {path.name} is on line {self.skip}.")

    def _load(
        self, columns: list[str], labels: Collection[str], rows: Rows | None, row_is: str
    ) -> pd.DataFrame:
        if not self.has_rows:
            return pd.DataFrame(columns=columns)
        fields = {name: str(self.position[name]) for name in columns}
        last = str(len(self.columns) - 1)
        needed, ragged = list(dict.fromkeys([*fields.values(), last])), []

        def on_ragged(row: Any) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged.append(row)
            return "skip"

        batches, total = [], 0
        with explained(self.path, "delimited text"), self.open(self.path, "rb") as file:
            reader = pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=1 << 23,
                    skip_rows=self.skip,
                    column_names=[str(k) for k in range(len(self.columns))],
                    encoding=self.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=needed,
                    column_types=dict.fromkeys(needed, pa.string()),
                ),
            )
            for batch in reader:
                if ragged:
                    break
                self._refuse_open_quote(batch[last])
                if rows is not None:
                    batch = batch.filter(rows.mask(batch[fields[rows.column]].to_pandas()))
                batches.append(batch)
                total += len(batch)
                require_within_limit(row_is, total)
        if ragged:
            row = ragged[0]
            raise ValueError(
                f"A row of {self.where} has {counted(row.actual_columns, 'field')} where the "
                f"header has {row.expected_columns}, with {self.separator!r} as the separator: "
                f"{row.text[:60]!r}, near line {row.number}. Delete remarks below the table, "
                "quote values that contain the separator, or pass separator=."
            )
        table = pa.Table.from_batches(batches, reader.schema)
        text = {name: table[field] for name, field in fields.items()}
        del table, batches
        text = _without_empty_rows(text, labels, self)
        return interpret(text, labels, self.dialect.decimal, self.separator == ";")

    def _refuse_open_quote(self, last: pa.Array) -> None:
        """A quote left open in the last field takes in the rows below, and no row is ragged."""
        for value in last.filter(pc.match_substring(last, "\n")).to_pylist():
            if value.count(self.separator) >= len(self.columns) - 1:
                raise ValueError(
                    f"A quotation mark in {self.where} is not closed, so that the field "
                    f"{value[:40]!r} runs on into the rows below it. Close or remove it."
                )


def _without_empty_rows(
    text: dict[str, pa.ChunkedArray], labels: Collection[str], table: Table
) -> dict[str, pa.ChunkedArray]:
    """In a table without IDs, an empty row may be a person with no answers, and stays."""
    if not labels:
        return text
    empty = None
    for name in [*labels, *text]:
        blank = pc.equal(pc.utf8_trim_whitespace(text[name]), "")
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return text
    table.notes.append(f"Skipped {counted(pc.sum(empty).as_py(), 'empty row')} of {table.where}.")
    return {name: column.filter(pc.invert(empty)) for name, column in text.items()}


class ExcelTable(Table):
    def __init__(self, path: Path, wanted: Recogniser, dialect: Dialect) -> None:
        self.dialect = dialect
        with (
            explained(path, "an Excel workbook", KeyError),
            pd.ExcelFile(path, engine="openpyxl") as book,
        ):
            sheets = book.sheet_names
            sheet = _choose_sheet(book, dialect.sheet, wanted, path)
            cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
        if cells.empty:
            raise ValueError(f"Sheet {sheet!r} of {path.name} is empty. Name another by sheet=.")
        self.cells = cells.map(self._as_text)
        head = self.cells.head(HEADER_SEARCH_ROWS).to_numpy().tolist()
        self.skip = 1 + max(range(len(head)), key=lambda k: header_merit(head[k], wanted))
        where = path.name
        if len(sheets) > 1:
            where = f"sheet {sheet!r} of {path.name} (sheet= chooses among {listing(sheets)})"
        super().__init__(where, head[self.skip - 1])
        if len(sheets) > 1 or self.skip > 1:
            self.notes.append(f"The header is in row {self.skip} of {where}.")

    def _as_text(self, value: Any) -> str:
        # Cells may hold numbers as text, so all go the way of a CSV file's.
        if isinstance(value, float):
            return (
                "#ERROR"
                if value != value
                else level_name(value).replace(".", self.dialect.decimal or ".")
            )
        return str(value)

    def _load(
        self, columns: list[str], labels: Collection[str], rows: Rows | None, row_is: str
    ) -> pd.DataFrame:
        cells = self.cells.iloc[self.skip :]
        if rows is not None:
            cells = cells[rows.mask(cells[self.position[rows.column]])]
        text = {
            name: pa.chunked_array([cells[self.position[name]].tolist()], pa.string())
            for name in columns
        }
        return interpret(
            _without_empty_rows(text, labels, self), labels, self.dialect.decimal, False
        )


def _choose_sheet(
    book: pd.ExcelFile, sheet: str | int | None, wanted: Recogniser, path: Path
) -> Any:
    """The sheet asked for, or else the first with most of the wanted names."""
    sheets = book.sheet_names

    def merit(name: Any) -> int:
        head = pd.read_excel(
            book, name, header=None, nrows=HEADER_SEARCH_ROWS, dtype=str, na_filter=False
        )
        rows = head.fillna("").to_numpy().tolist()
        return max((header_merit(row, wanted)[0] for row in rows), default=0)

    if sheet is None:
        return max(sheets, key=merit) if len(sheets) > 1 else sheets[0]
    if sheet in sheets:
        return sheet
    if sheet in range(len(sheets)):
        return sheets[int(sheet)]
    raise ValueError(f"{path.name} has no sheet {sheet!r}. Its sheets are {listing(sheets)}.")


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        with explained(path, "Parquet"):
            self.stored = pyarrow.parquet.read_schema(path).names
        super().__init__(path.name, self.stored)

    def _load(
        self, columns: list[str], labels: Collection[str], rows: Rows | None, row_is: str
    ) -> pd.DataFrame:
        stored = [self.stored[self.position[name]] for name in columns]
        with explained(self.path, "Parquet"), pyarrow.parquet.ParquetFile(self.path) as file:
            if rows is None:
                require_within_limit(row_is, file.metadata.num_rows)
            batches = [batch.rename_columns(columns) for batch in file.iter_batches(columns=stored)]
        if not batches:
            return pd.DataFrame(columns=columns)
        if rows is not None:
            batches = [b.filter(rows.mask(b[rows.column].to_pandas())) for b in batches]
        return pa.Table.from_batches(batches).to_pandas(ignore_metadata=True)
