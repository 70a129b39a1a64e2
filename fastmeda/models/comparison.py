"""Several methods on the same splits, sharing their common steps."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from fastmeda._core.limits import spans
from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.encoders.streaming import encode_batches
from fastmeda.encoders.union import EncoderUnion
from fastmeda.formats.document import Json
from fastmeda.io.datasets import Dataset
from fastmeda.models.conversion import design_of
from fastmeda.models.evaluation import Evaluation
from fastmeda.models.heads import Inputs
from fastmeda.models.model import Design, ExplicitModel
from fastmeda.models.splits import warn_of_leaks
from fastmeda.models.training import training_signatures
from fastmeda.tasks.labels import read_task

Run = tuple[Evaluation, float]  # with its seconds


def compare(models: Mapping[str, BaseEstimator], splits: Iterable[tuple[Dataset, Dataset]]) -> dict[str, list[Run]]:
    """Models or pipelines, by name. Everything is fitted afresh on each run's training images."""
    results: dict[str, list[Run]] = {name: [] for name in models}
    for number, (train, test) in enumerate(splits, 1):
        log.info("Run %d: %d training and %d test images", number, len(train), len(test))
        designs = {name: design_of(model) for name, model in models.items()}
        for name, run in _one_run(designs, train, test).items():
            results[name].append(run)
    return results


def _one_run(designs: dict[str, Design], train: Dataset, test: Dataset) -> dict[str, Run]:
    start = time.perf_counter()
    task = read_task(train)
    warn_of_leaks(train, test)
    truth = task.truth(test.labels, test.concepts)
    encoder = EncoderUnion([chain for design in designs.values() for chain in design.chains])
    own_chains = dict(zip(designs, spans(len(design.chains) for design in designs.values()), strict=True))
    models = {name: ExplicitModel(*design) for name, design in designs.items()}
    seconds = dict.fromkeys(designs, 0.0)
    scores: dict[str, list[Array]] = {name: [] for name in designs}

    @contextlib.contextmanager
    def charged_to(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[name] += time.perf_counter() - began

    with training_signatures(encoder, train.paths) as signatures:
        for name, model in models.items():
            log.info("Training %s", name)
            with charged_to(name):
                model.fit_head(designs[name].head, encoder, Inputs(signatures), task, slice(*own_chains[name]))
    del signatures
    for block in encode_batches(encoder, test.paths):
        for name, model in models.items():
            with charged_to(name):
                scores[name].append(model.class_scores(model.score_inputs(Inputs(block))))

    # Each method is charged the part of the shared encoding that it would have needed alone.
    encoding = time.perf_counter() - start - sum(seconds.values())
    shares = encoder.cost_shares(test.paths[:4])
    runs = {}
    for name, model in models.items():
        steps = {node for chain in range(*own_chains[name]) for node in encoder.path_of(chain)}
        evaluation = Evaluation(model.task, test.paths, truth, np.concatenate(scores[name]))
        runs[name] = (evaluation, seconds[name] + encoding * float(shares[list(steps)].sum()))
    return runs


@dataclasses.dataclass(frozen=True)
class Summary:
    """The measures and the seconds of one method's runs."""

    runs: list[dict[str, float]]
    means: dict[str, float]
    deviations: dict[str, float]
    per_class: dict[str, float]

    @classmethod
    def of(cls, runs: list[Run]) -> Self:
        each = [evaluation.measures.overall | {"seconds": seconds} for evaluation, seconds in runs]
        per_class = [evaluation.measures.per_class for evaluation, _ in runs]
        classes = sorted({name for run in per_class for name in run})
        return cls(
            runs=each,
            means={key: float(np.mean([run[key] for run in each])) for key in each[0]},
            deviations={key: float(np.std([run[key] for run in each], ddof=len(each) > 1)) for key in each[0]},
            per_class={name: float(np.mean([run[name] for run in per_class if name in run])) for name in classes},
        )


def summarize(runs: list[Run]) -> dict[str, Json]:
    """Means over the runs; under "std" their sample standard deviations, and under "runs" each one's."""
    summary = Summary.of(runs)
    return {**summary.means, "std": summary.deviations, "runs": summary.runs, "per_class": summary.per_class}
