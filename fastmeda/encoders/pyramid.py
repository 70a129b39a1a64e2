"""Spatial pyramids. Statistics are gathered once in tiles, the finest regions that the grids cut, and added up."""

import dataclasses
import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import check_count, check_positive
from fastmeda._core.types import Array
from fastmeda.descriptors.sets import Descriptors

Levels: TypeAlias = int | str | Sequence[int | str | tuple[int, int]]


class Tiles(NamedTuple):
    """Tile t holds the descriptors order[starts[t] : starts[t + 1]]. Without an order, they stay in place."""

    order: Array | None
    starts: Array


@dataclasses.dataclass(frozen=True)
class Cells:
    """Which of one image's descriptors lie in each cell of a pyramid."""

    tiles: Tiles
    members: Array  # (cells, tiles): 1 where the cell holds the tile

    def rows(self) -> list[Array]:
        """For each cell, the row numbers of its descriptors."""
        order, starts = self.tiles
        in_tile_order = np.arange(starts[-1]) if order is None else order
        return [in_tile_order[np.repeat(holds, np.diff(starts)) > 0] for holds in self.members]

    def pool(self, per_tile: Array) -> Array:
        """Rows of additive statistics: from tiles to cells."""
        return per_tile if len(self.members) == 1 else self.members.astype(per_tile.dtype) @ per_tile

    def pool_into(self, out: Array, per_tile: Array, average: bool) -> None:
        """Write the pooled statistics, divided by the number of descriptors in each cell if asked."""
        out[:] = self.pool(per_tile)
        if average:
            out /= np.maximum(self.pool(np.diff(self.tiles.starts)[:, None]), 1, dtype=np.float32)


class Pyramid:
    def __init__(self, grids: tuple[tuple[int, int], ...]) -> None:
        self.level_sizes = [rows * columns for rows, columns in grids]
        self.n_cells = sum(self.level_sizes)
        tops, lefts = (
            sorted({Fraction(i, n) for n in counts for i in range(n)}) for counts in zip(*grids, strict=True)
        )
        cell_of_tile = [
            [math.floor(top * rows) * columns + math.floor(left * columns) for top in tops for left in lefts]
            for rows, columns in grids
        ]
        self.members = np.concatenate(  # (cells, tiles)
            [np.equal.outer(range(size), cells) for size, cells in zip(self.level_sizes, cell_of_tile, strict=True)]
        ).view(np.uint8)
        self._lefts = np.array(lefts[1:], float)
        self._tops = np.array(tops[1:], float)

    def cells(self, found: Descriptors) -> Cells:
        """Cell borders divide the image evenly. A centre on a border belongs to the cell right of it or below it."""
        if self.members.shape[1] == 1:
            return Cells(Tiles(None, np.array([0, len(found)], np.intp)), self.members)
        order, starts = _native.float32.group_by_tile(*found.places("a spatial pyramid"), self._lefts, self._tops)
        return Cells(Tiles(order, starts), self.members)

    def cell_norms(self, level_weights: Sequence[float] | None) -> Array:
        """L2 norms of the cells, such that each level's share of a unit-norm signature follows its weight."""
        weights = [1.0] * len(self.level_sizes) if level_weights is None else list(np.atleast_1d(level_weights))
        if len(weights) != len(self.level_sizes):
            raise ValueError(f"level_weights has {len(weights)} entries for {len(self.level_sizes)} pyramid levels")
        shares = np.array([check_positive("each of level_weights", weight) for weight in weights])
        return np.repeat(np.sqrt(shares / shares.sum() / self.level_sizes), self.level_sizes).astype(np.float32)


def _parse_level(level: object) -> tuple[int, int]:
    if isinstance(level, str) and re.fullmatch(r"\d+[x×]\d+", level):
        level = [int(count) for count in re.split("[x×]", level)]
    rows, columns = level if isinstance(level, tuple | list) and len(level) == 2 else (level, level)
    return check_count("a pyramid level's rows", rows, most=32), check_count("its columns", columns, most=32)


def make_pyramid(levels: Levels) -> Pyramid:
    """Each level is n for n x n cells, or (rows, columns), or "3x1"."""
    listed = levels if isinstance(levels, tuple | list | np.ndarray) and len(levels) else [levels]
    return Pyramid(tuple(map(_parse_level, listed)))
