"""`Layout`: which axes of a call's arrays hold rows, and which hold cells, each of which is a fit."""

import math
from dataclasses import dataclass

import numpy as np

from fastreg import limits
from fastreg.data.adapters import UserData
from fastreg.data.column import Column

Shape = tuple[int, ...]
AxisLike = int | str | list | tuple | None


@dataclass
class Layout:
    """That of the responses. Other arrays have its rows alone, or all its axes, of which some may be of 1."""

    row_axes: Shape = (0,)
    rows: Shape | None = None  # new rows may be of any number
    cells: Shape | None = None  # if there is one response, its predictors may bring these

    @classmethod
    def of(cls, shape: Shape, axis: AxisLike) -> "Layout":
        if axis is None:
            if len(shape) > 2:
                raise ValueError(f"y has shape {shape}; say which axis holds the rows with axis=")
            return cls((0,), shape[:1], shape[1:] or None)
        given = axis if isinstance(axis, list | tuple) else [axis]
        axes = tuple(
            int(each) % len(shape)
            for each in given
            if isinstance(each, int | np.integer) and not isinstance(each, bool)
            if -len(shape) <= each < len(shape)
        )
        if not axes or len(set(axes)) < len(given):
            raise ValueError(f"axis={axis!r} is not one of the {len(shape)} axes of y, or a list of some")
        cells = tuple(size for place, size in enumerate(shape) if place not in axes)
        return cls(axes, tuple(shape[place] for place in axes), cells or None)

    @property
    def _shape(self) -> tuple[object, ...]:
        """As the user has it."""
        cells = iter(self.cells or ())
        rows = dict(zip(self.row_axes, self.rows or ["rows"] * len(self.row_axes), strict=True))
        return tuple(
            rows[place] if place in rows else next(cells)
            for place in range(len(rows) + len(self.cells or ()))
        )

    def rows_first(self, values: UserData) -> UserData:
        """An array that has all the axes, with its rows along the first."""
        count = len(self.row_axes)
        if self.row_axes == (0,):
            return values
        moved = np.moveaxis(values, self.row_axes, tuple(range(count)))
        return moved.reshape(math.prod(moved.shape[:count]), *moved.shape[count:]) if count > 1 else moved

    def flat_labels(self, values: UserData, argument: str) -> UserData:
        """Text and other objects along several axes of rows, as the one column that can hold them."""
        if (
            getattr(values, "ndim", 0) != len(self.row_axes)
            or getattr(values, "dtype", np.dtype(float)).kind not in "OUST"
        ):
            return values
        array = np.asanyarray(values)
        return self._broadcast(array, self.rows or array.shape, argument).reshape(-1)

    def arranged(self, column: Column, argument: str, brings_cells: bool = False) -> Column:
        """One variable: a value for each row, or for each row and cell, which makes it each cell's own."""
        shape = column.shape
        count = len(self.row_axes)
        if len(shape) == 1:
            return column
        if len(shape) == count:
            values = self._broadcast(column.values, self.rows or shape, argument)
            return column._replace(values=values.reshape(-1))
        others = [place for place in range(len(shape)) if place not in self.row_axes]
        given = tuple(shape[place] for place in others)
        if self.cells is None and brings_cells and len(shape) > max(self.row_axes):
            self.cells = given
        if len(given) != len(self.cells or ()) or not given:
            raise self._misfit(shape, argument)
        is_shared = math.prod(given) == 1 and given != self.cells
        sizes = dict(zip(self.row_axes, self.rows or [shape[place] for place in self.row_axes], strict=True))
        sizes |= zip(others, given if is_shared else self.cells or (), strict=True)
        full = tuple(sizes[place] for place in range(len(shape)))
        values = self.rows_first(self._broadcast(column.values, full, argument))
        return (
            column._replace(values=values.reshape(-1))
            if is_shared
            else column._replace(values=values, first_cell=0)
        )

    def predictors(self, column: Column) -> list[Column]:
        """From an array whose last axis lists them, unless it has only the rows."""
        shape = column.shape
        count = len(self.row_axes)
        if len(shape) > 2 and self.cells and shape == self._shape:
            raise ValueError(
                f"x and y both have shape {shape}, so the last axis of x could hold predictors or fits; for "
                "one predictor of each fit's own, write ols(y, x[..., None]) or ols(y, {'x': x}); for "
                "several, give x the shape of y plus a last axis of predictors, or use a dict"
            )
        if len(shape) in (1, count):
            return [self.arranged(column, "x")]
        limits.check_terms(shape[-1])
        names = [f"x{number + 1}" for number in range(shape[-1])]
        if len(shape) == 2:
            return [column._replace(names=names)]
        return [
            self.arranged(
                column._replace(name=name, values=column.values[..., place]), f"x[..., {place}]", True
            )
            for place, name in enumerate(names)
        ]

    def _broadcast(self, values: UserData, shape: Shape, argument: str) -> UserData:
        if values.shape == shape:
            return values
        if any(size not in (1, wanted) for size, wanted in zip(values.shape, shape, strict=True)):
            raise self._misfit(values.shape, argument)
        if np.ma.isMaskedArray(values):
            mask = np.broadcast_to(np.ma.getmaskarray(values), shape)
            return np.ma.MaskedArray(np.broadcast_to(values.data, shape), mask)
        return np.broadcast_to(values, shape)

    def _misfit(self, shape: Shape, argument: str) -> ValueError:
        like_y = f", or shaped {self._shape} like y" if self.cells or len(self.row_axes) > 1 else ""
        return ValueError(f"{argument!r} must be one-dimensional{like_y}, but its shape is {shape}")
