"""The files, stores and models that the commands are given."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from fastmeda import _api as fm
from fastmeda.io.folders import INPUT_SUFFIXES, find_files, readable, suffix
from fastmeda.io.store import is_store
from fastmeda.io.video import VIDEO_SUFFIXES
from fastmeda.models.methods import DEFAULT_METHOD
from fastmeda.models.staged import StagedClassifier

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst")


def only_readable(data: fm.Dataset, skip_bad: bool) -> fm.Dataset:
    if not skip_bad:
        for path in data.paths:  # a missing file is found now, and not hours in
            if not os.path.isfile(path):
                raise fm.UnreadableFileError(
                    f"cannot read {path}: no such file; --root says where a table's paths start"
                )
        return data
    data = data.take(readable(data.paths))
    if not len(data):
        raise ValueError("no file is readable")
    return data


def labelled_data(source: str, root: str | None, concepts: str | None, skip_bad: bool) -> tuple[Any, fm.Dataset]:
    """What a model takes (paths or a store), and the labels."""
    data = fm.read_dataset(source, root=root, concepts=concepts)
    if data.labels is None:
        loose = [path for path in data.paths if os.path.dirname(path) == source.rstrip(os.sep)]
        raise ValueError(f"{source} has no label for {(loose or data.paths)[0]}: put every file in a class folder")
    if is_store(source):
        return fm.FeatureStore(source), data
    data = only_readable(data, skip_bad)
    return data.paths, data


def unlabelled_inputs(
    inputs: Sequence[str], root: str | None, concepts: str | None, suffixes: Collection[str] = INPUT_SUFFIXES
) -> tuple[list[str], list[fm.FeatureStore]]:
    paths, stores = list[str](), []
    for source in inputs:
        if is_store(source):
            stores.append(fm.FeatureStore(source))
        elif os.path.isdir(source):
            found = list(find_files(source, suffixes))
            if not found:
                raise ValueError(f"{source} holds no images or .npy files")
            paths += found
        elif suffix(source) in _TABLE_SUFFIXES:
            paths += fm.read_dataset(source, root=root, concepts=concepts).paths
        elif suffix(source) in VIDEO_SUFFIXES and suffix(source) not in suffixes:
            raise ValueError(f"{source} is a video; `fastmeda rank` scores its shots")
        else:
            paths.append(source)
    return paths, stores


def method_for(data: fm.Dataset, method: str | None, settings: dict[str, Any]) -> StagedClassifier:
    given: dict[str, Any] = {"descriptors": "given"} if data.holds_descriptors else {}
    return fm.make_method(method or DEFAULT_METHOD, **settings | given)


def refuse_settings(settings: dict[str, Any]) -> None:
    if set(settings) - {"random_state"}:
        raise ValueError("--set cannot change a trained model; give it to train")


def load_model(path: str, settings: dict[str, Any]) -> StagedClassifier:
    refuse_settings(settings)
    model = fm.load(path)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{path} is not a trained classifier: its type is {type(model).__name__}")
    return model if isinstance(model, StagedClassifier) else fm.ImageClassifier.of_fitted(model)
