"""`compare`."""

import json
from collections.abc import Iterable

from fastmeda import _api as fm
from fastmeda._core.checks import check_count
from fastmeda._core.progress import log
from fastmeda.cli.destinations import check_not_weights, check_output_file
from fastmeda.cli.inputs import Reader, method_for
from fastmeda.cli.output import print_table
from fastmeda.cli.report import summary_rows, write_report
from fastmeda.descriptors.network_patches import DEFAULT_NETWORK
from fastmeda.io.datasets import Dataset
from fastmeda.models.methods import Method
from fastmeda.models.recipes import NETWORK_METHODS
from fastmeda.network.libraries import INSTALL, are_installed
from fastmeda.network.weights import is_at_hand

_USUAL_METHODS = ["meda", "multi-meda", "bow", "gaussian", "fisher"]


def _default_methods(dataset: Dataset, settings: dict[str, object]) -> list[str]:
    """A command that did not ask for a network never downloads one."""
    if dataset.holds_descriptors or settings.get("descriptors", "network") != "network":
        return _USUAL_METHODS
    if "network" in settings or is_at_hand(DEFAULT_NETWORK):
        return [*_USUAL_METHODS, *NETWORK_METHODS]
    install = "" if are_installed() else f"{INSTALL}, and "
    log.info(
        "The dino methods are usually the most accurate. To get them, %sadd --methods dino once (an 88 MB download)",
        install,
    )
    return _USUAL_METHODS


def _models(dataset: Dataset, methods: str | None, settings: dict[str, object]) -> dict[str, Method]:
    """Each setting goes to the methods that have it. One that none has goes to all, and is refused."""
    source = {name: value for name, value in settings.items() if name == "descriptors"}
    names = _default_methods(dataset, settings) if methods is None else map(str.strip, methods.split(","))
    models = {name: method_for(dataset.paths, name, source) for name in names}
    for name, value in settings.items():
        takers = [model for model in models.values() if model.takes(name, value)]
        for model in takers or models.values():
            model.set_params(**{name: value})
    return models


def compare(
    data: str,
    methods: str | None,
    train_per_class: int | None,
    test_per_class: int | None,
    runs: int | None,
    test: str | None,
    as_json: bool,
    report: str | None,
    settings: dict[str, object],
    reader: Reader,
) -> None:
    check_output_file(report, reader, *filter(None, (data, test)))
    dataset = reader.labelled_files(data)
    seed = check_count("the seed", settings.get("random_state", 0), 0, 2**32 - 1)
    splits: Iterable[tuple[Dataset, Dataset]] = fm.random_splits(
        dataset, runs or 3, train_per_class, test_per_class, seed
    )
    if test is not None:
        if train_per_class or test_per_class or runs:
            raise ValueError("--test fixes the split, so it excludes --train-per-class, --test-per-class and --runs")
        splits = [(dataset, reader.labelled_files(test))]
    models = _models(dataset, methods, settings)
    check_not_weights(report, *models.values())
    results = fm.compare(models, splits)
    if as_json:
        print(json.dumps({method: fm.summarize(runs) for method, runs in results.items()}, indent=2))
    else:
        print_table(summary_rows(results))
    if report:
        write_report(report, data, results)
