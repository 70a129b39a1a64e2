"""`train` and `encode`."""

import textwrap
import time
from pathlib import Path

from sklearn.base import BaseEstimator

from fastmeda import _api as fm
from fastmeda._core.progress import log
from fastmeda.cli.destinations import check_not_weights, check_output_file, check_output_folder
from fastmeda.cli.inputs import Reader, load_model, method_for, refuse_settings
from fastmeda.cli.work_folder import work_folder
from fastmeda.io.manifest import ENCODER, is_store
from fastmeda.stores.store import FeatureStore, Origin
from fastmeda.tasks.base import Task
from fastmeda.tasks.labels import read_task


def train(data: str, output: str, method: str | None, settings: dict[str, object], reader: Reader) -> None:
    start = time.perf_counter()
    check_output_file(output, reader, data)
    labelled = reader.labelled(data)
    model = method_for(
        labelled.paths, method, settings, labelled.origin if isinstance(labelled, FeatureStore) else None
    )
    check_not_weights(output, model)
    _announce(read_task(labelled))
    with work_folder(output) as work_dir, fm.configure(work_dir=work_dir):
        model.fit(labelled)
        fm.save(model, output)
    log.info("Wrote %s in %.1f s", output, time.perf_counter() - start)


def _announce(task: Task) -> None:
    kind, names = "Concepts" if task.multilabel else "Classes", textwrap.shorten(", ".join(task.names), 70)
    log.info("Training on %d files. %s (%d): %s", len(task), kind, len(task.names), names)
    for name, signs in zip(task.names, task.signs.T, strict=True) if task.multilabel else ():
        if not signs.min() < 0 < signs.max():
            log.warning("%s needs both positive and negative examples; its score will be constant", name)


def encode(
    data: str,
    output: str,
    method: str | None,
    model: str | None,
    dtype: str,
    prune: bool,
    settings: dict[str, object],
    reader: Reader,
) -> None:
    if method and model:
        raise ValueError("give --method or --model, not both")
    check_output_folder(output)
    dataset = reader.dataset(data)
    encoder: BaseEstimator
    if model is None:
        origin = Origin.read(output) if Path(output, ENCODER).exists() else None
        if origin is not None and method is None and not settings:
            encoder = origin.encoder
        else:
            encoder = method_for(dataset.paths, method, settings, origin)
    else:
        refuse_settings(settings)
        encoder = FeatureStore(model).encoder if is_store(model) else load_model(model, settings)
    if dataset.labels is None:
        log.info("Some files are in no class folder, so the store has no labels")
    store = fm.write_store(
        output,
        encoder,
        dataset.paths,
        dataset.labels,
        concepts=dataset.concepts,
        groups=dataset.groups,
        sample_weight=dataset.weights,
        dtype=dtype,
        skip_bad=reader.skip_bad,
        prune=prune,
    )
    log.info("%s holds %d signatures of %d values", output, *store.shape)
