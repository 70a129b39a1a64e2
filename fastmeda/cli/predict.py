"""`predict` and `evaluate`."""

import itertools
import json
from collections.abc import Iterator, Sequence

import numpy as np

from fastmeda._core.types import Array
from fastmeda.cli.destinations import check_not_weights, check_output_file
from fastmeda.cli.inputs import Reader, load_model
from fastmeda.cli.output import MEASURE_NAMES, csv_output, print_table, show_measure
from fastmeda.io.datasets import Dataset
from fastmeda.io.tables import as_text_cell
from fastmeda.models.evaluation import Evaluation, evaluate_model
from fastmeda.models.model import Model
from fastmeda.stores.store import FeatureStore


def scored_files(
    model: Model, paths: list[str], stores: Sequence[FeatureStore], reader: Reader
) -> Iterator[tuple[list[str], Array]]:
    """Batches of paths, each with its scores (batch, classes)."""
    files = [reader.only_readable(Dataset(paths))] if paths else []
    sources: list[Dataset | FeatureStore] = [*files, *stores]
    for source in sources:
        names = iter(source.paths)
        for scores in model.score_batches(source):
            yield list(itertools.islice(names, len(scores))), model.class_scores(scores)


def predict(model: str, inputs: Sequence[str], top_k: int, settings: dict[str, object], reader: Reader) -> None:
    loaded, write_row = load_model(model, settings), csv_output()
    classes = list(map(as_text_cell, loaded.task.names))
    for number, (paths, scores) in enumerate(scored_files(loaded, *reader.inputs(inputs), reader)):
        if number == 0:  # with the first batch, so that an early error prints nothing
            write_row(["path", *(classes if loaded.multilabel_ else ["label", "score"])])
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top_k].tolist()
        for path, row, columns in zip(map(as_text_cell, paths), scores.tolist(), best, strict=True):
            if loaded.multilabel_:
                write_row([path, *(f"{score:.6g}" for score in row)])
                continue
            for column in columns:
                write_row([path, classes[column], f"{row[column]:.6g}"])


def evaluate(
    model: str, data: str, as_json: bool, report: str | None, settings: dict[str, object], reader: Reader
) -> None:
    check_output_file(report, reader, data, model=model)
    loaded = load_model(model, settings)
    check_not_weights(report, loaded)
    evaluation = evaluate_model(loaded, reader.labelled(data))
    print_evaluation(evaluation, as_json)
    if report:
        from fastmeda.cli.report import write_report

        write_report(report, data, {model: [(evaluation, 0.0)]})


def print_evaluation(evaluation: Evaluation, as_json: bool = False) -> None:
    found = evaluation.measures
    if as_json:
        left_out = {} if found.without_positives is None else {"without_positives": found.without_positives}
        print(
            json.dumps(
                {"n": len(evaluation.paths), **found.overall, "per_class": found.per_class, **left_out}, indent=2
            )
        )
        return
    kind = next(iter(found.overall))
    rows = [[f"  {name}", show_measure(kind, value)] for name, value in found.per_class.items()]
    rows += [[f"  {name}", "no positives"] for name in found.without_positives or ()]
    rows += [[MEASURE_NAMES[name], show_measure(name, value)] for name, value in found.overall.items()]
    print_table(rows)
