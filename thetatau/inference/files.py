"""Saving and loading fits, as NetCDF with nothing executable in it."""

import os
from pathlib import Path

import xarray as xr

from .._files import atomic_path
from ..models.fitted import FORMAT_VERSION, Fitted


def save(fit: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a fit whole. An existing file is replaced only once the new one is complete."""
    Fitted(fit)
    with atomic_path(path) as temporary:
        fit.to_netcdf(temporary, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a saved fit into memory."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        tree = xr.open_datatree(file, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a NetCDF file, or it is damaged: {error}") from error
    with tree:
        found = tree.attrs.get("thetatau_format")
        if found is None:
            raise ValueError(f"{path} was not written by thetatau.save. Try arviz.from_netcdf.")
        if found > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format {found}, and this version of thetatau reads up to "
                f"{FORMAT_VERSION}. Upgrade thetatau."
            )
        return tree.load().map_over_datasets(xr.Dataset.drop_encoding)
