"""`train` and `encode`."""

import shutil
import time
from pathlib import Path
from typing import Any

from fastmeda import _api as fm
from fastmeda._core.model_file import fingerprint
from fastmeda._core.progress import log
from fastmeda.cli.common import check_writable, labelled_data, load_model, method_for, refuse_settings
from fastmeda.encoders.streaming import encode_all
from fastmeda.io.store import METHOD, is_store
from fastmeda.models.methods import apply_settings
from fastmeda.models.staged import StagedClassifier
from fastmeda.svm.auto import exact_solver_fits
from fastmeda.svm.targets import Targets

_MOST_IMAGES_WITHOUT_STORE = 20_000  # beyond this, encoding is worth resuming


def train(data: str, output: str, method: str | None, settings: dict[str, Any], **reading: Any) -> None:
    start = time.perf_counter()
    check_writable(output)
    X, dataset = labelled_data(data, **reading)
    targets = Targets.of(dataset.labels, dataset.concepts)
    if isinstance(X, fm.FeatureStore) and method is None and (X.path / METHOD).exists():
        model = apply_settings(fm.load(X.path / METHOD), settings)
    else:
        model = method_for(dataset, method, settings)
    log.info(
        "Training on %d files, %d %s", len(X), len(targets.classes), "concepts" if targets.multilabel else "classes"
    )
    work = Path(f"{output}.fastmeda-work")
    with fm.configure(work_dir=work):
        if isinstance(X, fm.FeatureStore):
            model.fit(X, targets)
        else:
            _fit_on_files(model, X, targets, work)
    fm.save(model, output)
    shutil.rmtree(work, ignore_errors=True)
    log.info("Wrote %s in %.1f s", output, time.perf_counter() - start)


def _fit_on_files(model: StagedClassifier, paths: list[str], targets: Targets, work: Path) -> None:
    encoder = model.make_encoder()
    folder = work / f"store-{fingerprint(encoder)[:12]}"
    if not is_store(folder):
        encoder.fit(paths)
        if len(paths) <= _MOST_IMAGES_WITHOUT_STORE and exact_solver_fits(len(paths), encoder.n_features_out_):
            model.fit_encoded(encoder, encode_all(encoder, paths), targets)
            return
    log.info("Training through a feature store in %s; the same command resumes it", work)
    model.fit(fm.write_store(folder, encoder, paths), targets)


def encode(
    data: str,
    output: str,
    method: str | None,
    model: str | None,
    settings: dict[str, Any],
    root: str | None,
    concepts: str | None,
    **writing: Any,
) -> None:
    if method and model:
        raise ValueError("give --method or --model, not both")
    dataset = fm.read_dataset(data, root=root, concepts=concepts)
    if model is None:
        encoder = method_for(dataset, method, settings)
    else:
        refuse_settings(settings)
        encoder = fm.FeatureStore(model).encoder if is_store(model) else load_model(model, settings)
    if dataset.labels is None:
        log.info("Some files are in no class folder, so the store has no labels")
    store = fm.write_store(output, encoder, dataset.paths, dataset.labels, concepts=dataset.concepts, **writing)
    log.info("%s holds %d signatures of %d values", output, *store.shape)
