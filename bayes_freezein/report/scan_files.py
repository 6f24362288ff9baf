"""A scan's table as CSV or netCDF, written a chunk at a time."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_freezein.cards import Card
from bayes_freezein.io.files import atomic
from bayes_freezein.provenance import versions

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
SUFFIXES = (".csv", ".nc")
RESERVED = (
    "omega_h2",
    "error",
    "flags",
    "log_omega_h2",
    "reason",
    "chi2",
    "delta_chi2",
    "point",
    "flags_length",
    "reason_length",
)
"""The table's own columns and netCDF dimensions, whose names no parameter's column may take."""


class Chunk(NamedTuple):
    """Consecutive points of a scan. `flags` holds indices into `flag_lists`, and `reason` into `reasons`."""

    parameters: dict[str, NDArray]
    results: dict[str, NDArray]
    log_omega_h2: NDArray
    error: NDArray
    flags: NDArray
    flag_lists: NDArray
    reason: NDArray
    reasons: NDArray

    def columns(self) -> dict[str, NDArray | tuple[NDArray, NDArray]]:
        """The table's columns in order. Text is a pair: the possible entries, and each row's index into them."""
        return {
            **self.parameters,
            "omega_h2": np.exp(self.log_omega_h2),
            "error": self.error,
            "flags": (self.flag_lists, self.flags),
            "log_omega_h2": self.log_omega_h2,
            **self.results,
            "reason": (self.reasons, self.reason),
        }


def write(path: Path, load: Callable[[int], Chunk], chunks: int, points: int, card: Card) -> None:
    """Write the file atomically. `load` gives each of the `chunks` chunks by number, which hold `points` rows."""
    with atomic(path) as file:
        if path.suffix.lower() == ".csv":
            _write_csv(file, map(load, range(chunks)))
        else:
            widths = _text_widths(map(load, range(chunks)))
            _write_netcdf(file, map(load, range(chunks)), points, widths, card)


def table(chunks: Iterable[Chunk]) -> "pd.DataFrame":
    """The table in memory, as `read` would return it."""
    import pandas as pd

    parts = [pd.DataFrame({name: _entries(column) for name, column in chunk.columns().items()}) for chunk in chunks]
    return pd.concat(parts, ignore_index=True)


def read(path: Path) -> "pd.DataFrame":
    """A scan's table."""
    import pandas as pd
    import xarray as xr

    if path.suffix.lower() == ".csv":
        blank = {"flags": "", "reason": ""}
        return pd.read_csv(path, dtype=dict.fromkeys(blank, str)).fillna(blank)
    return xr.load_dataset(path, engine="h5netcdf").to_dataframe().reset_index(drop=True)


def _entries(column: NDArray | tuple[NDArray, NDArray]) -> NDArray:
    """A column with an entry for each row."""
    return column[0].astype(object)[column[1]] if isinstance(column, tuple) else column


def _text_widths(chunks: Iterator[Chunk]) -> dict[str, int]:
    """The most bytes that an entry of each text column takes."""
    widths = {"flags": 1, "reason": 1}
    for chunk in chunks:
        for name, column in chunk.columns().items():
            if isinstance(column, tuple):
                widths[name] = max(widths[name], int(np.char.str_len(np.char.encode(column[0]))[column[1]].max()))
    return widths


def _write_csv(file: io.FileIO, chunks: Iterator[Chunk]) -> None:
    def cells(column: NDArray | tuple[NDArray, NDArray]) -> list[object]:
        if isinstance(column, tuple):
            return _entries(column).tolist()
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]

    for index, chunk in enumerate(chunks):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if index == 0:
            writer.writerow(chunk.columns())
        writer.writerows(zip(*map(cells, chunk.columns().values()), strict=True))
        file.write(text.getvalue().encode())


def _write_netcdf(target: io.FileIO, chunks: Iterator[Chunk], points: int, widths: dict[str, int], card: Card) -> None:
    import h5netcdf

    with h5netcdf.File(target, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, card=card.toml(), versions=json.dumps(versions()))
        file.dimensions = {"point": points} | {f"{name}_length": width for name, width in widths.items()}
        start = 0
        for chunk in chunks:
            rows = slice(start, start := start + len(chunk.error))
            for name, column in chunk.columns().items():
                if not isinstance(column, tuple):
                    if name not in file.variables:
                        file.create_variable(name, ("point",), float)
                    file[name][rows] = column
                    continue
                if name not in file.variables:
                    block = (min(points, 4096), widths[name])
                    text = file.create_variable(
                        name, ("point", f"{name}_length"), "S1", chunks=block, compression="gzip", compression_opts=1
                    )
                    text.attrs["_Encoding"] = "utf-8"
                entries = np.char.encode(column[0]).astype(f"S{widths[name]}")
                file[name][rows] = entries[column[1]].view("S1").reshape(-1, widths[name])
