"""Labelled files: class folders, label tables, concept tables and split lists."""

import dataclasses
import os
import unicodedata

import numpy as np

from fastmeda._core.types import Array, PathLike, Rows
from fastmeda.io.arrays import is_descriptor_file
from fastmeda.io.folders import find_files
from fastmeda.io.label_tables import class_names, read_label_table
from fastmeda.io.manifest import Manifest, is_store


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


def read_dataset(source: PathLike, *, root: PathLike | None = None, concepts: PathLike | None = None) -> Dataset:
    """A folder of class folders, a label table, a split list, a concept table, or the files behind a store.

    root:     the folder that a table's paths are relative to; by default the table's own
    concepts: the file that names the columns of a concept table with no header, one a line
    """
    if is_store(source):
        manifest = Manifest.read(source)
        return Dataset(
            manifest.paths, manifest.label_array(), manifest.concepts, manifest.group_array(), manifest.weight_array()
        )
    if os.path.isdir(source):
        return _read_folder(source)
    paths, labels, names = read_label_table(source, concepts)
    base = os.path.dirname(source) if root is None else root
    return Dataset([_locate(base, path) for path in paths], labels, names)


def _locate(base: PathLike, path: str) -> str:
    """Tables made on Windows use backslashes, and those made on macOS may spell accents differently."""
    path = path.replace("\\", "/")
    spellings = [path] if path.isascii() else [path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))]
    found = [os.path.join(base, spelling) for spelling in spellings]
    return found[0] if len(found) == 1 else next(filter(os.path.exists, found), found[0])


def _read_folder(folder: PathLike) -> Dataset:
    paths = list(find_files(folder))
    if not paths:
        raise ValueError(f"{folder} holds no images or .npy files")
    start = len(os.path.join(folder, ""))
    classes = [path[start:].partition(os.sep) for path in paths]
    loose = [path for path, (_, separator, _) in zip(paths, classes, strict=True) if not separator]
    return Dataset(paths, None if loose else class_names([name for name, *_ in classes]))
