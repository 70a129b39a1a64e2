"""Labelled files: class folders, label tables, concept tables and split lists."""

import dataclasses
import os

import numpy as np

from fastmeda._core.progress import log
from fastmeda._core.types import Array, PathLike, Rows
from fastmeda.io.arrays import is_descriptor_file
from fastmeda.io.file_tables import read_file_table
from fastmeda.io.folders import find_files
from fastmeda.io.label_tables import read_groups, read_labels, read_weights
from fastmeda.io.manifest import Manifest, is_store
from fastmeda.io.names import class_names, split_names
from fastmeda.io.table_columns import assign_columns


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`labels` is a vector of class names, a matrix with a column for each of `concepts`, or None.

    In a matrix, 1 means present, 0 absent, and NaN not judged. Files with one name in `groups` are kept on one side
    of every split. `weights` says how much each file counts in training.
    """

    paths: list[str]
    labels: Array | None = None
    concepts: list[str] | None = None
    groups: Array | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: Rows) -> "Dataset":
        numbers = np.arange(len(self))[rows]
        labels, groups, weights = (
            None if part is None else np.asarray(part)[numbers] for part in (self.labels, self.groups, self.weights)
        )
        return Dataset([self.paths[i] for i in numbers], labels, self.concepts, groups, weights)

    @property
    def holds_descriptors(self) -> bool:
        kinds = {is_descriptor_file(path): path for path in self.paths}
        if len(kinds) > 1:
            raise ValueError(f"the data mixes images ({kinds[False]}) with descriptor files ({kinds[True]})")
        return True in kinds


def read_dataset(
    source: PathLike,
    *,
    root: PathLike | None = None,
    concepts: PathLike | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    weight_column: str | int | None = None,
    tag_separator: str | None = None,
) -> Dataset:
    """A folder of class folders, a label table, a split list, a concept table, or the files behind a store.

    root:          the folder that a table's paths are relative to; by default the table's own
    concepts:      the file that names the columns of a concept table with no header, one a line
    label_column:  the heading of a table's labels, or their column's number from 1
    group_column:  the same for groups; by default `group`, and "none" for no groups
    weight_column: the same for weights; by default `weight` or `sample_weight`, and "none" for no weights
    tag_separator: what stands between several tags in a cell, or "none" if each cell is one class
    """
    if os.path.isdir(source) and (label_column, group_column, weight_column) != (None, None, None):
        log.warning("%s is not a table, so it has no columns to choose from", source)
    if is_store(source):
        manifest = Manifest.read(source)
        return Dataset(
            manifest.paths, manifest.label_array(), manifest.concepts, manifest.group_array(), manifest.weight_array()
        )
    if os.path.isdir(source):
        return _read_folder(source)
    table = read_file_table(source, root)
    columns = assign_columns(table, label_column, group_column, weight_column)
    labels, names = read_labels(table, columns, concepts, tag_separator)
    return Dataset(table.paths, labels, names, read_groups(table, columns), read_weights(table, columns))


def listed_files(source: PathLike, root: PathLike | None = None) -> list[str]:
    """The files of a folder, a table or a store, whether or not their labels make sense."""
    if is_store(source):
        return Manifest.read(source).paths
    if os.path.isdir(source):
        return list(find_files(source))
    return read_file_table(source, root).paths


def _read_folder(folder: PathLike) -> Dataset:
    paths = list(find_files(folder))
    if not paths:
        raise ValueError(f"{folder} holds no images or .npy files")
    start = len(os.path.join(folder, ""))
    places = [path[start:].split(os.sep) for path in paths]
    if any(len(parts) == 1 for parts in places):
        return Dataset(paths)
    names = [parts[0] for parts in places]
    if splits := split_names(names, nested={parts[0] for parts in places if len(parts) > 2}):
        raise ValueError(
            f"{folder} holds parts of a split ({', '.join(splits)}), not classes; give one part, such as "
            f"{os.path.join(folder, splits[0])}, or list the files in a table of paths and labels"
        )
    return Dataset(paths, class_names(names))
