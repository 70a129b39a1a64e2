"""Several methods on the same splits, sharing their common steps."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from fastmeda._core.checks import Array
from fastmeda._core.progress import log
from fastmeda.encoders.streaming import encode_all, encode_batches
from fastmeda.encoders.union import EncoderUnion
from fastmeda.io.datasets import Dataset
from fastmeda.models.evaluation import Evaluation, aligned_labels, class_scores, measures
from fastmeda.models.staged import StagedClassifier
from fastmeda.svm.targets import Targets

Run = tuple[Evaluation, float]  # with its seconds


def random_splits(
    data: Dataset, runs: int, train_per_class: int | None = None, test_per_class: int | None = None, seed: int = 0
) -> Iterator[tuple[Dataset, Dataset]]:
    """For each run: so many images of each class for training (half by default), and the rest for testing."""
    targets = Targets.of(data.labels, data.concepts)
    if targets.codes is None and (train_per_class or test_per_class):
        raise ValueError("multi-label data has no images per class; it is split in halves, or give a test set")
    for run in range(runs):
        random = np.random.default_rng([seed, run])
        if targets.codes is None:
            first = targets.folds(2, random.integers(2**31)) == 0
            yield data.take(first), data.take(~first)
            continue
        train, test = [], []
        for code, name in enumerate(targets.classes.tolist()):
            rows = random.permutation(np.flatnonzero(targets.codes == code))
            count = train_per_class or (len(rows) + 1) // 2
            if count > len(rows):
                raise ValueError(f"class {name!r} has {len(rows)} images, fewer than the {count} asked for training")
            train += rows[:count].tolist()
            test += rows[count:][:test_per_class].tolist()
        if not test:
            raise ValueError("no image is left for testing")
        yield data.take(sorted(train)), data.take(sorted(test))


def compare(models: Mapping[str, StagedClassifier], splits: Iterable[tuple[Dataset, Dataset]]) -> dict[str, list[Run]]:
    """Everything is fitted afresh on each run's training images."""
    results: dict[str, list[Run]] = {name: [] for name in models}
    for number, (train, test) in enumerate(splits, 1):
        log.info("Run %d: %d training and %d test images", number, len(train), len(test))
        for name, run in _one_run({name: clone(model) for name, model in models.items()}, train, test).items():
            results[name].append(run)
    return results


def _one_run(models: dict[str, StagedClassifier], train: Dataset, test: Dataset) -> dict[str, Run]:
    start, targets = time.perf_counter(), Targets.of(train.labels, train.concepts)
    chains = {name: model.make_encoder().chains for name, model in models.items()}
    union = EncoderUnion([chain for each in chains.values() for chain in each]).fit(train.paths)
    numbers = iter(range(len(union.chains)))
    own_chains = {name: [next(numbers) for _ in each] for name, each in chains.items()}
    seconds, scores = dict.fromkeys(models, 0.0), {name: list[Array]() for name in models}

    def timed(name: str, function: Any, *args: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = function(*args, **options)
        seconds[name] += time.perf_counter() - began
        return result

    signatures = encode_all(union, train.paths)
    for name, model in models.items():
        log.info("Training %s", name)
        timed(
            name, model.fit_encoded, union, signatures, targets, columns=[union.columns_[i] for i in own_chains[name]]
        )
    del signatures
    truth = aligned_labels(next(iter(models.values())), test)
    for block in encode_batches(union, test.paths):
        for name, model in models.items():
            scores[name].append(class_scores(model, timed(name, model.score_signatures, block)))
    # Each method is charged the part of the shared encoding that it would have needed alone.
    encoding, shares = time.perf_counter() - start - sum(seconds.values()), union.cost_shares(test.paths[:4])
    return {
        name: (
            Evaluation(test.paths, model.classes_.astype(str), truth, np.concatenate(scores[name])),
            seconds[name] + encoding * sum(shares[node] for node in union.nodes_of(own_chains[name])),
        )
        for name, model in models.items()
    }


def summarize(runs: list[Run]) -> dict[str, Any]:
    """Means over the runs; under "std" their sample standard deviations, and under "runs" each one's."""
    each = [measures(evaluation.summary) | {"seconds": seconds} for evaluation, seconds in runs]
    per_class = [evaluation.summary["per_class"] for evaluation, _ in runs]
    classes = sorted({name for run in per_class for name in run})
    return {
        **{key: float(np.mean([run[key] for run in each])) for key in each[0]},
        "std": {key: float(np.std([run[key] for run in each], ddof=len(each) > 1)) for key in each[0]},
        "runs": each,
        "per_class": {name: float(np.mean([run[name] for run in per_class if name in run])) for name in classes},
    }
