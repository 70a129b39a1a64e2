"""`info`."""

import json
import os

import numpy as np
from sklearn.base import BaseEstimator

from fastmeda import _api as fm
from fastmeda.encoders.union import EncoderUnion
from fastmeda.formats.document import Json
from fastmeda.formats.model_file import file_version
from fastmeda.models.conversion import fitted_model
from fastmeda.models.methods import Method
from fastmeda.stores.store import FeatureStore
from fastmeda.svm.auto import AutoSVC


def info(path: str, as_json: bool) -> None:
    facts = _store_facts(FeatureStore(path)) if os.path.isdir(path) else _model_facts(path)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        title = f"{key.replace('_', ' ').capitalize()}:"
        if isinstance(value, list):
            for line in value if key in ("encoder", "classifiers") else [f"{len(value)} ({', '.join(value)})"]:
                print(f"{title:18}{line}")
                title = ""
        else:
            print(f"{title:18}{f'{value:,}' if isinstance(value, int) else value}")


def _model_facts(path: str) -> dict[str, Json]:
    loaded = fm.load(path)
    facts: dict[str, Json] = {"kind": "model", "format_version": file_version(path), "bytes": os.path.getsize(path)}
    if not hasattr(loaded, "classes_"):
        return facts | {"kind": "steps that are not a trained classifier", "steps": _one_line(loaded)}
    model = fitted_model(loaded)
    facts |= _method_facts(loaded) | {"concepts" if model.multilabel_ else "classes": model.task.names}
    if model.encoder_ is not None:
        facts |= _encoder_facts(model.encoder_)
    scores = "probabilities" if hasattr(model, "predict_proba") else "margins"
    return facts | {"classifiers": [_solver(leaf.classifier) for leaf in model.head_.leaves()], "scores": scores}


def _store_facts(store: FeatureStore) -> dict[str, Json]:
    facts: dict[str, Json] = {
        "kind": "feature store",
        "format_version": store.manifest.version,
        "bytes": sum(file.stat().st_size for file in store.path.iterdir()),
        **_method_facts(store.origin.method),
        "rows": len(store),
        "dtype": store.manifest.dtype,
    }
    if store.labels is not None and store.labels.ndim == 1:
        facts["classes"] = np.unique(store.labels).astype(str).tolist()
    elif store.labels is not None:
        facts["concepts"] = store.concepts or list(map(str, range(store.labels.shape[1])))
    return facts | _encoder_facts(store.encoder)


def _method_facts(model: BaseEstimator | None) -> dict[str, Json]:
    if not isinstance(model, Method):
        return {"method": "custom"}
    facts: dict[str, Json] = {"method": model.name, "descriptors": model.source}
    if model.settings:
        facts["settings"] = ", ".join(f"{name}={_one_line(value)}" for name, value in model.settings.items())
    return facts


def _encoder_facts(encoder: EncoderUnion) -> dict[str, Json]:
    chains = dict.fromkeys(" > ".join(map(_one_line, chain)) for chain in encoder.chains)
    return {"signature_length": encoder.n_features_out_, "encoder": list(chains), "encoder_identity": encoder.identity_}


def _solver(classifier: BaseEstimator) -> str:
    return _one_line(classifier.svm_ if isinstance(classifier, AutoSVC) else classifier)


def _one_line(value: object) -> str:
    return " ".join(repr(value).split())
