"""`predict` and `evaluate`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastmeda import _api as fm
from fastmeda._core.checks import Array
from fastmeda.cli.inputs import labelled_data, load_model, only_readable, unlabelled_inputs
from fastmeda.cli.output import MEASURE_NAMES, check_writable, csv_output, print_table, show_measure
from fastmeda.io.tables import as_text_cell
from fastmeda.models.evaluation import Evaluation, aligned_labels, class_scores, measures
from fastmeda.models.staged import StagedClassifier


def scored_files(
    model: StagedClassifier, paths: list[str], stores: Sequence[fm.FeatureStore], skip_bad: bool
) -> Iterator[tuple[list[str], Array]]:
    """Batches of paths, each with its scores (batch, classes)."""
    paths = only_readable(fm.Dataset(paths), skip_bad).paths if paths else []
    for X, names in [*([(paths, paths)] if paths else []), *((store, store.paths) for store in stores)]:
        start = 0
        for scores in model.score_batches(X):
            yield names[start : (start := start + len(scores))], class_scores(model, scores)


def predict(
    model: str, inputs: Sequence[str], top_k: int, settings: dict[str, Any], skip_bad: bool, **tables: Any
) -> None:
    loaded, writer = load_model(model, settings), csv_output()
    classes = list(map(as_text_cell, loaded.classes_))
    header = [["path", *(classes if loaded.multilabel_ else ["label", "score"])]]
    for paths, scores in scored_files(loaded, *unlabelled_inputs(inputs, **tables), skip_bad):
        writer.writerows(header)  # with the first batch, so that an early error prints nothing
        header = []
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top_k].tolist()
        for path, row, columns in zip(map(as_text_cell, paths), scores.tolist(), best, strict=True):
            if loaded.multilabel_:
                writer.writerow([path, *(f"{score:.6g}" for score in row)])
            else:
                writer.writerows([path, classes[column], f"{row[column]:.6g}"] for column in columns)


def evaluate(
    model: str, data: str, as_json: bool, report: str | None, settings: dict[str, Any], **reading: Any
) -> None:
    check_writable(report, model, data)
    loaded = load_model(model, settings)
    X, dataset = labelled_data(data, **reading)
    truth = aligned_labels(loaded, dataset)
    scores = class_scores(loaded, np.concatenate(list(loaded.score_batches(X))))
    evaluation = Evaluation(dataset.paths, loaded.classes_.astype(str), truth, scores)
    print_evaluation(evaluation, as_json)
    if report:
        from fastmeda.cli.report import write_report

        write_report(report, data, {model: [(evaluation, 0.0)]})


def print_evaluation(evaluation: Evaluation, as_json: bool = False) -> None:
    summary = evaluation.summary
    if as_json:
        print(json.dumps({"n": len(evaluation.paths), **summary}, indent=2))
        return
    kind = "map" if evaluation.multilabel else "accuracy"
    rows = [[f"  {name}", show_measure(kind, value)] for name, value in summary["per_class"].items()]
    rows += [[f"  {name}", "no positives"] for name in summary.get("without_positives", ())]
    rows += [[MEASURE_NAMES[name], show_measure(name, value)] for name, value in measures(summary).items()]
    print_table(rows)
