"""`train` and `encode`."""

import shutil
import textwrap
import time
from pathlib import Path
from typing import Any

from fastmeda import _api as fm
from fastmeda._core.model_file import fingerprint
from fastmeda._core.progress import log
from fastmeda.cli.inputs import labelled_data, load_model, method_for, refuse_settings
from fastmeda.cli.output import check_writable
from fastmeda.encoders.streaming import encode_all
from fastmeda.io.store import METHOD, is_store
from fastmeda.models.methods import method_on
from fastmeda.models.overrides import apply_settings
from fastmeda.models.staged import StagedClassifier
from fastmeda.svm.auto import exact_solver_fits
from fastmeda.svm.targets import Targets

_MOST_IMAGES_WITHOUT_STORE = 20_000  # beyond this, encoding is worth resuming


def train(data: str, output: str, method: str | None, settings: dict[str, Any], **reading: Any) -> None:
    start = time.perf_counter()
    check_writable(output, data)
    X, dataset = labelled_data(data, **reading)
    targets = Targets.of(dataset.labels, dataset.concepts)
    if isinstance(X, fm.FeatureStore) and method is None:
        model = apply_settings(
            fm.load(X.path / METHOD) if (X.path / METHOD).exists() else method_on(X.encoder), settings
        )
    else:
        model = method_for(dataset, method, settings)
    _describe(targets)
    work = Path(f"{output}.fastmeda-work")
    with fm.configure(work_dir=work):
        if isinstance(X, fm.FeatureStore):
            model.fit(X, targets)
        else:
            _fit_on_files(model, X, targets, work, data)
    fm.save(model, output)
    shutil.rmtree(work, ignore_errors=True)
    log.info("Wrote %s in %.1f s", output, time.perf_counter() - start)


def _describe(targets: Targets) -> None:
    names = list(map(str, targets.classes))
    kind = "Concepts" if targets.multilabel else "Classes"
    log.info(
        "Training on %d files. %s (%d): %s", len(targets), kind, len(names), textwrap.shorten(", ".join(names), 70)
    )
    for name, signs in zip(names, targets.signs.T, strict=True) if targets.multilabel else ():
        if not signs.min() < 0 < signs.max():
            log.warning("%s needs both positive and negative examples; its score will be constant", name)


def _fit_on_files(model: StagedClassifier, paths: list[str], targets: Targets, work: Path, data: str) -> None:
    encoder = model.make_encoder()
    folder = work / f"store-{fingerprint([encoder, str(Path(data).resolve())])[:12]}"
    if not is_store(folder):
        encoder.fit(paths)
        if len(paths) <= _MOST_IMAGES_WITHOUT_STORE and exact_solver_fits(len(paths), encoder.n_features_out_):
            model.fit_encoded(encoder, encode_all(encoder, paths), targets)
            return
    log.info("Training through a feature store in %s; the same command resumes it", work)
    model.fit(fm.write_store(folder, encoder, paths, prune=True), targets)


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
