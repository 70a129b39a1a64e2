"""One self-contained HTML page of results."""

import base64
import io
from importlib import resources

import numpy as np
from PIL import Image
from sklearn.metrics import confusion_matrix, precision_recall_curve

from fastmeda._core.files import atomic_file
from fastmeda._core.progress import log
from fastmeda.cli.output import MEASURE_NAMES, show_measure
from fastmeda.io.images import UnreadableFileError, read_image
from fastmeda.models.comparison import Run, Summary
from fastmeda.models.evaluation import Evaluation

_MISTAKES = 18


def summary_rows(results: dict[str, list[Run]]) -> list[list[str]]:
    summaries = {method: Summary.of(runs) for method, runs in results.items()}
    first = next(iter(summaries.values()))
    keys, spread = [key for key in MEASURE_NAMES if key in first.means], len(first.runs) > 1
    rows = [["method", *map(MEASURE_NAMES.__getitem__, keys), "seconds a run"]]
    for method, found in summaries.items():
        cells = [show_measure(key, found.means[key], found.deviations[key] if spread else None) for key in keys]
        rows.append([method, *cells, f"{found.means['seconds']:.1f}"])
    return rows if first.means["seconds"] else [row[:-1] for row in rows]


def _thumbnail(path: str) -> str | None:
    try:
        pixels = read_image(path, color=True, max_side=160)
    except UnreadableFileError:  # descriptor files, or a store whose images have moved
        return None
    encoded = io.BytesIO()
    Image.fromarray(np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)).save(encoded, "JPEG", quality=80)
    return base64.b64encode(encoded.getvalue()).decode()


def _worst_mistakes(found: Evaluation) -> list[dict[str, object]]:
    """Single-label: the widest leads of a wrong class. Multi-label: the highest scores for absent concepts."""
    if found.task.multilabel:
        absent = np.where(found.truth == 0, found.scores, -np.inf)
        badness, said = absent.max(axis=1), found.classes[absent.argmax(axis=1)]
        truths = [", ".join(found.classes[row == 1]) or "none" for row in found.truth]
    else:
        of_truth = np.where(found.classes == found.truth[:, None], found.scores, found.scores.min()).max(axis=1)
        badness = np.where(found.predicted != found.truth, found.scores.max(axis=1) - of_truth, -np.inf)
        said, truths = found.predicted, found.truth.tolist()
    worst = [row for row in np.argsort(-badness)[:_MISTAKES] if np.isfinite(badness[row])]
    return [
        {"path": found.paths[i], "image": _thumbnail(found.paths[i]), "said": said[i], "truth": truths[i]}
        for i in worst
    ]


def _confusion(evaluations: list[Evaluation]) -> dict[str, object]:
    truth, said = np.concatenate([e.truth for e in evaluations]), np.concatenate([e.predicted for e in evaluations])
    classes = np.union1d(truth, evaluations[0].classes)
    counts = confusion_matrix(truth, said, labels=classes)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    return {"classes": classes.tolist(), "cells": [(i, j, counts[i, j], shares[i, j]) for i, j in np.argwhere(counts)]}


def _curves(found: Evaluation) -> list[dict[str, object]]:
    curves = []
    for name, truth, scores in zip(found.classes.tolist(), found.truth.T, found.scores.T, strict=True):
        if name in found.measures.per_class:
            precision, recall, _ = precision_recall_curve(truth[truth == truth], scores[truth == truth])
            points = dict.fromkeys(f"{100 * x:.1f},{100 - 100 * y:.1f}" for x, y in zip(recall, precision, strict=True))
            curves.append({"name": name, "ap": found.measures.per_class[name], "points": " ".join(points)})
    return curves


def write_report(path: str, title: str, results: dict[str, list[Run]]) -> None:
    import jinja2

    first = next(iter(results.values()))[0][0]
    methods = [
        {
            "name": method,
            "per_class": Summary.of(runs).per_class,
            "curves": _curves(runs[0][0]) if first.task.multilabel else None,
            "confusion": None if first.task.multilabel else _confusion([evaluation for evaluation, _ in runs]),
            "mistakes": _worst_mistakes(runs[0][0]),
        }
        for method, runs in results.items()
    ]
    template = jinja2.Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        title=title,
        summary=summary_rows(results),
        methods=methods,
        runs=len(next(iter(results.values()))),
        images=len(first.paths),
        multilabel=first.task.multilabel,
        show=lambda value: show_measure("map" if first.task.multilabel else "accuracy", value),
    )
    with atomic_file(path) as file:
        file.write(page.encode(errors="replace"))
    log.info("Wrote %s", path)
