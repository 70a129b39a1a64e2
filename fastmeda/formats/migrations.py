"""Every change to the file formats, as functions from one version's records to the next one's.

They see records and never today's classes, so each stays true whatever the code becomes.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

from fastmeda.formats.document import Record, digest, map_records

VERSION = 2  # of models and of stores
T = TypeVar("T")

# For each tag, the parameters that version 2 added, with the values that behave as version 1 did.
_PLAIN_PIXELS: dict[str, object] = {"stretch": False, "page": 0}
ADDED_IN_2: dict[str, dict[str, object]] = {
    "dense-sift": _PLAIN_PIXELS,
    "dense-color": _PLAIN_PIXELS,
    "keypoint-sift": _PLAIN_PIXELS,
    "pca-sift": _PLAIN_PIXELS,
    "kernel-svc": {"ridge": 0.0},
}


def version_of(document: object, name: str) -> int:
    if not isinstance(document, dict) or document.get("format") != name:
        raise ValueError(f"its format is not {name}")
    if document.get("version") not in range(1, VERSION + 1):
        raise ValueError(f"it has format version {document.get('version')}, and this release reads up to {VERSION}")
    return int(document["version"])


def migrate_model(records: object, version: int) -> object:
    for old in range(version, VERSION):
        records = _MODEL_MIGRATIONS[old](records)
    return records


def migrate_manifest(fields: Mapping[str, object], version: int) -> dict[str, object]:
    """A store's manifest. Its encoder and method are model files, which migrate on their own."""
    added = dict.fromkeys(["checksums", "groups", "weights"]) if version == 1 else {}
    return {**fields, **added}


def _model_from_1(records: object) -> object:
    records = map_records(_fix_identity, records)  # first, since it hashes the records as version 1 wrote them
    for change in (_add_parameters, _one_class_for_each_kernel, _gather_head):
        records = map_records(change, records)
    return _name_method(records) if isinstance(records, Record) else records


_MODEL_MIGRATIONS: dict[int, Callable[[object], object]] = {1: _model_from_1}


def _as(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"it holds a {type(value).__name__} in place of a {kind.__name__}")
    return value


def _sequence(value: object) -> list:
    return list(value) if isinstance(value, tuple) else _as(list, value)


def _fix_identity(record: Record) -> Record:
    """Version 1 knew an encoder by a hash of its record without n_jobs. Stores and classifiers hold that hash."""

    def without_jobs(step: Record) -> Record:
        return Record(step.tag, {name: value for name, value in step.params.items() if name != "n_jobs"}, step.fitted)

    if record.tag == "encoder-union" and record.fitted:
        record.fitted["identity_"] = digest(map_records(without_jobs, record))
    return record


def _add_parameters(record: Record) -> Record:
    return Record(record.tag, ADDED_IN_2.get(record.tag, {}) | record.params, record.fitted)


def _one_class_for_each_kernel(record: Record) -> Record:
    if record.tag != "kernel":
        return record
    name = _as(str, record.params["name"])
    params, fitted = {
        "linear": ([], ["centre_"]),
        "rbf": (["gamma"], ["gamma_", "centre_"]),
        "chi2": (["gamma"], ["gamma_"]),
        "multi_meda": (["n_bins", "form", "gamma", "interaction", "order"], ["gamma_", "interaction_"]),
    }.get(name, ([], []))
    return Record(
        f"{name.replace('_', '-')}-kernel",
        {key: record.params[key] for key in params},
        {key: record.fitted[key] for key in fitted if record.fitted},
    )


def _gather_head(record: Record) -> Record:
    """Version 1 kept classifiers, their columns, fusion weights and calibration on the model itself."""
    if record.tag not in ("image-classifier", "multi-meda-classifier", "late-fusion") or not record.fitted:
        return record
    fitted = dict(record.fitted)
    members = []
    for classifier, span in zip(_sequence(fitted.pop("classifiers_")), _sequence(fitted.pop("columns_")), strict=True):
        columns = [] if span is None else [span]
        members.append(
            Record("classifier-head", {"classifier": classifier, "n_chains": len(columns)}, {"columns_": columns})
        )
    head = members[0]
    if record.tag == "late-fusion":
        folding = {name: record.params[name] for name in ("cv", "random_state")}
        fusion = {name: fitted.pop(name) for name in ("scales_", "weights_", "member_quality_")}
        calibration = {name: fitted.pop(name) for name in ("slopes_", "offsets_")}
        head = Record(
            "fused-head", {"members": members, "weights": record.params["weights"], "prior": None, **folding}, fusion
        )
        if record.params["probability"]:
            head = Record("calibrated-head", {"head": head, **folding}, calibration)
    return Record(record.tag, record.params, fitted | {"head_": head})


_SOURCES_OF_1 = {"dense-sift": "dense", "keypoint-sift": "dog", "pca-sift": "pca-sift"}
_METHODS_OF_1 = {
    "meda auto-svc": "meda",
    "multi-meda-classifier": "multi-meda",
    "bow auto-svc": "bow",
    "gaussian auto-svc": "gaussian",
    "fisher auto-svc": "fisher",
    "vlad auto-svc": "vlad",
}
_FUSIONS_OF_1 = {"fusion": {"meda", "multi-meda", "bow"}, "best": {"gaussian", "fisher", "vlad"}}


def _name_method(record: Record) -> Record:
    """Version 1 saved a named method as its bare steps. They become that method, frozen as it was then."""
    if record.tag == "image-classifier":
        pipelines = [record.params["pipeline"]]
    elif record.tag == "late-fusion":
        listed = _sequence(record.params["estimators"])
        is_calibration = len(listed) == 1 and record.params["probability"]
        pipelines = listed if is_calibration else [each[1] if isinstance(each, tuple) else None for each in listed]
    else:
        return record
    if not all(isinstance(each, Record) and each.tag == "pipeline" for each in pipelines):
        return record
    members = [[step for _, step in _sequence(_as(Record, each).params["steps"])] for each in pipelines]
    kinds = {_member_kind(steps) for steps in members}
    name = next((name for name, parts in _FUSIONS_OF_1.items() if parts == kinds), None)
    if len(kinds) == 1:
        (name,) = kinds
    if name is None:
        return record
    first = members[0][0]
    source = "harris" if first.params.get("detector") == "harris" else _SOURCES_OF_1.get(first.tag, "given")
    params = {"name": name, "descriptors": source, "frozen": Record(record.tag, record.params)}
    return Record("method", params, record.fitted)


def _member_kind(steps: list[object]) -> str | None:
    """The single method that these steps are, going by what follows the descriptors."""
    descriptor_steps = {*_SOURCES_OF_1, "dense-color", "descriptor-pca", "append-position"}
    tags = [getattr(step, "tag", "") for step in steps]
    if tags[-1] == "auto-svc" and None in map(_as(Record, steps[-1]).params.get, ("exact", "online")):
        return None  # recipes gave both, so the user built this one
    return _METHODS_OF_1.get(" ".join(tag for tag in tags if tag not in descriptor_steps))
