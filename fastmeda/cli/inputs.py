"""The files, stores and models that the commands are given."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from fastmeda import _api as fm
from fastmeda.io.datasets import Dataset, listed_files, read_dataset
from fastmeda.io.folders import INPUT_SUFFIXES, VIDEO_SUFFIXES, find_files, readable, suffix
from fastmeda.io.images import UnreadableFileError
from fastmeda.io.manifest import is_store
from fastmeda.models.conversion import fitted_model
from fastmeda.models.methods import DEFAULT_METHOD, Method, method_of
from fastmeda.models.model import Model
from fastmeda.stores.store import FeatureStore, Origin

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst")


@dataclasses.dataclass(frozen=True)
class Reader:
    """The options that say how data is read."""

    root: str | None = None
    concepts: str | None = None
    skip_bad: bool = False
    label_column: str | None = None
    group_column: str | None = None
    weight_column: str | None = None
    tag_separator: str | None = None

    def dataset(self, source: str) -> Dataset:
        return read_dataset(
            source,
            root=self.root,
            concepts=self.concepts,
            label_column=self.label_column,
            group_column=self.group_column,
            weight_column=self.weight_column,
            tag_separator=self.tag_separator,
        )

    def only_readable(self, data: Dataset) -> Dataset:
        if self.skip_bad:
            data = data.take(readable(data.paths))
            if not len(data):
                raise ValueError("no file is readable")
        elif missing := [path for path in data.paths if not os.path.isfile(path)]:  # now, and not hours in
            raise UnreadableFileError(
                f"cannot read {missing[0]}: no such file; --root says where a table's paths start"
            )
        return data

    def labelled_files(self, source: str) -> Dataset:
        return self.only_readable(_with_labels(self.dataset(source), source))

    def labelled(self, source: str) -> Dataset | FeatureStore:
        """A store stands for its signatures, and anything else for its files."""
        return _with_labels(FeatureStore(source), source) if is_store(source) else self.labelled_files(source)

    def inputs(
        self, sources: Sequence[str], suffixes: Collection[str] = INPUT_SUFFIXES
    ) -> tuple[list[str], list[FeatureStore]]:
        """The files and the stores among files, folders, tables and stores."""
        paths, stores = list[str](), []
        for source in sources:
            if is_store(source):
                stores.append(FeatureStore(source))
            elif os.path.isdir(source):
                found = list(find_files(source, suffixes))
                if not found:
                    raise ValueError(f"{source} holds no images or .npy files")
                paths += found
            elif suffix(source) in _TABLE_SUFFIXES:
                paths += listed_files(source, self.root)
            elif suffix(source) in VIDEO_SUFFIXES and suffix(source) not in suffixes:
                raise ValueError(f"{source} is a video; `fastmeda rank` scores its shots")
            else:
                paths.append(source)
        return paths, stores


D = TypeVar("D", Dataset, FeatureStore)


def _with_labels(data: D, source: str) -> D:
    if data.labels is None:
        loose = [path for path in data.paths if os.path.dirname(path) == source.rstrip(os.sep)]
        raise ValueError(f"{source} has no label for {(loose or data.paths)[0]}: put every file in a class folder")
    return data


def method_for(
    paths: list[str], name: str | None, settings: Mapping[str, object], origin: Origin | None = None
) -> Method:
    """The named method, on the kind of file that the data holds. Without a name, a store's own or the default."""
    if name is None and origin is not None and "descriptors" not in settings:
        return method_of(origin).set_params(**settings)
    given = {"descriptors": "given"} if Dataset(paths).holds_descriptors else {}
    return Method(name or DEFAULT_METHOD).set_params(**{**settings, **given})


def refuse_settings(settings: Mapping[str, object]) -> None:
    if set(settings) - {"random_state"}:
        raise ValueError("--set cannot change a trained model; give it to train")


def load_model(path: str, settings: Mapping[str, object]) -> Model:
    refuse_settings(settings)
    model = fm.load(path)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{path} is not a trained classifier: its type is {type(model).__name__}")
    return fitted_model(model)
