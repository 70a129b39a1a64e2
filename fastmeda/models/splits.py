"""Training and test sets that share no group and no copy of a file."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.io.datasets import Dataset
from fastmeda.tasks.base import Task
from fastmeda.tasks.groups import copied_files, joined
from fastmeda.tasks.labels import read_task


def random_splits(
    data: Dataset, runs: int, train_per_class: int | None = None, test_per_class: int | None = None, seed: int = 0
) -> Iterator[tuple[Dataset, Dataset]]:
    """For each run: so many images of each class for training (half by default), and the rest for testing.

    The files of a group stay on one side, and so do repeated paths and identical files.
    """
    task = read_task(data)
    if task.multilabel and (train_per_class or test_per_class):
        raise ValueError("multi-label data has no images per class; it is split in halves, or give a test set")
    groups = joined(task.groups, copied_files(data.paths))
    if groups.max() + 1 < len(data):
        log.info("The %d files are in %d groups, which are kept whole", len(data), groups.max() + 1)
    task = dataclasses.replace(task, groups=groups)
    for run in range(runs):
        random = np.random.default_rng([seed, run])
        if task.multilabel:
            held = task.folds(2, int(random.integers(2**31))) == 1
            train, test = np.flatnonzero(~held), np.flatnonzero(held)
        else:
            train, test = _split_classes(task, groups, random, train_per_class, test_per_class)
        if not len(test):
            raise ValueError("no image is left for testing: a class needs more images, or more groups")
        yield data.take(train), data.take(test)


def _split_classes(
    task: Task, groups: Array, random: np.random.Generator, train_per_class: int | None, test_per_class: int | None
) -> tuple[Array, Array]:
    shuffled = {name: random.permutation(np.flatnonzero(task.strata() == code)) for code, name in enumerate(task.names)}
    trains: dict[int, bool] = {}  # for each group that has its side
    train, test = [], []
    for name, rows in sorted(shuffled.items(), key=lambda item: len(item[1])):  # rare classes choose first
        if train_per_class and train_per_class > len(rows):
            raise ValueError(
                f"class {name!r} has {len(rows)} images, fewer than the {train_per_class} asked for training"
            )
        sizes = collections.Counter(groups[rows].tolist())
        taken = sum(size for group, size in sizes.items() if trains.get(group))
        for group, size in sizes.items():
            if group not in trains:
                if train_per_class:
                    trains[group] = taken < train_per_class
                else:  # half, but never all of a class that has several groups
                    trains[group] = taken == 0 or (2 * taken < len(rows) and taken + size < len(rows))
                taken += size * trains[group]
        in_training = np.array([trains[group] for group in groups[rows].tolist()])
        train.append(rows[in_training][:train_per_class])
        test.append(rows[~in_training][:test_per_class])
    return np.sort(np.concatenate(train)), np.sort(np.concatenate(test))


def warn_of_leaks(train: Dataset, test: Dataset) -> None:
    """A split that the user fixed is measured as it is, but not in silence."""
    named = None
    if train.groups is not None and test.groups is not None:
        named = np.concatenate([np.asarray(train.groups, str), np.asarray(test.groups, str)])
    groups = joined(named, copied_files([*train.paths, *test.paths]))
    leaked = np.flatnonzero(np.isin(groups[len(train) :], groups[: len(train)]))
    if len(leaked):
        log.warning(
            "%d test files, such as %s, have a copy or their group in the training set, so the results are too good",
            len(leaked),
            test.paths[leaked[0]],
        )
