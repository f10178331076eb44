"""xarray's coordinates as plain arrays and JSON, and back."""

import importlib.util

import numpy as np

from fastreg.data.adapters import UserData
from fastreg.data.coordinates import Coordinate, Coordinates
from fastreg.results.archive import Json, Packed

_OBJECTS = "objects"  # which are saved as text; any other kind names a calendar
_TICKS = "microseconds since 1970-01-01"


def pack(packed: Packed, coordinates: Coordinates | None) -> Json:
    """The entries of a batch. The rows' own coordinates are left out, as the rows are."""
    if coordinates is None:
        return {"coords": {}}
    cells = coordinates.of_cells()
    entries = {}
    for name, (dims, values, attrs) in cells.variables.items():
        plain, kind = _plain(np.asarray(values))
        saved_attrs = {str(key): _as_json(value) for key, value in attrs.items()}
        entries[name] = [dims, packed.put("coord", plain), saved_attrs, kind]
    return {"coords": entries, "stacked": cells.stacked, "row_dims": list(coordinates.rows)}


def _plain(values: np.ndarray) -> tuple[np.ndarray, str]:
    if values.dtype != object:
        return values, ""
    if values.size and (calendar := str(getattr(values.flat[0], "calendar", ""))):
        import cftime

        return np.asarray(cftime.date2num(values, _TICKS, calendar), np.int64), calendar
    return np.vectorize(str, [str])(values), _OBJECTS


def _as_json(value: UserData) -> object:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return value if isinstance(value, str | int | float | None) else str(value)


def unpack(packed: Packed, entry: Json) -> Coordinates | None:
    """Without xarray, predictions are plain arrays."""
    variables = {}
    for name, (dims, array, *more) in entry["coords"].items():
        attrs, kind = more or ({}, "")
        variables[name] = Coordinate(tuple(dims), _restored(packed.arrays[array], kind), attrs)
    rows = entry.get("row_dims", ())
    if rows and not importlib.util.find_spec("xarray"):
        rows = ()
    if not (variables or rows):
        return None
    return Coordinates(variables, entry.get("stacked", {}), dict.fromkeys(rows, 0))


def _restored(values: np.ndarray, kind: str) -> np.ndarray:
    if kind == _OBJECTS:
        return values.astype(object)
    if not kind or not importlib.util.find_spec("cftime"):
        return values
    import cftime

    return np.asarray(cftime.num2date(values, _TICKS, kind))
