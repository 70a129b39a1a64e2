"""What the commands share: the run's settings, reading inputs and models, and writing results."""

import contextlib
import csv
import io
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fastmeda import _api as fm
from fastmeda.io.folders import INPUT_SUFFIXES, find_files, readable, suffix
from fastmeda.io.store import is_store
from fastmeda.models.methods import DEFAULT_METHOD
from fastmeda.models.staged import StagedClassifier

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst")


@contextlib.contextmanager
def running(threads: int | None, scheduler: str | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        client = None
        if scheduler:
            try:
                from distributed import Client
            except ImportError as error:
                raise ImportError("--scheduler needs Dask: pip install distributed") from error
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        stack.enter_context(fm.configure(threads=threads, client=client))
        yield


def check_writable(path: str | None, *inputs: str) -> None:
    """Before the work, so that none is lost."""
    folder = os.path.dirname(path or "") or "."
    if path and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise OSError(f"cannot write {path}: {folder} is not a writable folder")
    if path and os.path.exists(path) and any(os.path.samefile(path, source) for source in inputs):
        raise ValueError(f"cannot write {path}: it is an input of this command")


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
    if is_store(source):
        store = fm.FeatureStore(source)
        X, data = store, fm.Dataset(store.paths, store.labels, store.concepts)
    else:
        data = fm.read_dataset(source, root=root, concepts=concepts)
        X, data = None, data if data.labels is None else only_readable(data, skip_bad)
    if data.labels is None:
        loose = [path for path in data.paths if os.path.dirname(path) == source.rstrip(os.sep)]
        raise ValueError(f"{source} has no label for {(loose or data.paths)[0]}: put every file in a class folder")
    return data.paths if X is None else X, data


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
        raise ValueError(f"{path} holds a {type(model).__name__}, and not a trained classifier")
    return model if isinstance(model, StagedClassifier) else fm.ImageClassifier.of_fitted(model)


def csv_output() -> Any:
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names need not be valid in any encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return csv.writer(sys.stdout, lineterminator="\n")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


MEASURE_NAMES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean per-class accuracy",
    "map": "mean AP",
    "interpolated_map": "interpolated mean AP",
}


def show_measure(name: str, value: float, spread: float | None = None) -> str:
    if "accuracy" in name:
        return f"{value:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return f"{value:.3f}" + ("" if spread is None else f" ± {spread:.3f}")
