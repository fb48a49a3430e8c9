"""What the notebooks share: where the real data are, how large a run is, and how output looks."""

import os
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from IPython.display import Markdown, display

__all__ = ["RUN", "SMALL", "find_data"]

FOLDER_VARIABLE = "THETATAU_DATA"
SIZE = os.environ.get("THETATAU_NOTEBOOK_SIZE") or "full"
if SIZE not in ("full", "small"):
    raise ValueError(f"THETATAU_NOTEBOOK_SIZE must be full or small, not {SIZE!r}.")
SMALL = SIZE == "small"

# For every fit and check: the same draws each time, and no progress bars in the saved notebook.
RUN = {"seed": 1, "progress": False}

mpl.rcParams["figure.dpi"] = 80
pd.set_option("display.precision", 3, "display.max_columns", 30, "display.width", 120)


def find_data(*names: str) -> Path | None:
    """The folder of real data if it has all these files, or else None. Says which it is."""
    folder = os.environ.get(FOLDER_VARIABLE)
    path = Path(folder).expanduser() if folder else None
    absent = [name for name in names if path is None or not (path / name).is_file()]
    if not absent:
        display(Markdown("**This run uses REAL data.**"))
        return path
    problem = "names a folder that lacks" if folder else "is not set. It should name a folder with"
    display(
        Markdown(
            f"**This run uses SIMULATED data.** `{FOLDER_VARIABLE}` {problem} "
            f"{', '.join(f'`{name}`' for name in absent)}; [README.md](README.md) says where to "
            "get the files. Paragraphs that begin **On the real data** do not describe the output "
            "that you will see, and that output is no evidence about real students."
        )
    )
    return None
