"""`compare`."""

import json
from typing import Any

from fastmeda import _api as fm
from fastmeda.cli.inputs import labelled_data, method_for
from fastmeda.cli.output import check_writable, print_table
from fastmeda.cli.report import summary_rows, write_report
from fastmeda.models.overrides import has_setting
from fastmeda.models.staged import StagedClassifier


def _models(dataset: fm.Dataset, methods: str, settings: dict[str, Any]) -> dict[str, StagedClassifier]:
    """Each setting goes to the methods that have it. One that none has goes to all, and is refused."""
    kind = {name: value for name, value in settings.items() if name == "descriptors"}
    plain = {name.strip(): method_for(dataset, name.strip(), kind) for name in methods.split(",")}
    takers = {name: [method for method, model in plain.items() if has_setting(model, name)] for name in settings}
    return {
        method: method_for(dataset, method, {n: v for n, v in settings.items() if method in (takers[n] or plain)})
        for method in plain
    }


def compare(
    data: str,
    methods: str,
    train_per_class: int | None,
    test_per_class: int | None,
    runs: int | None,
    test: str | None,
    as_json: bool,
    report: str | None,
    settings: dict[str, Any],
    **reading: Any,
) -> None:
    check_writable(report, data, test or data)
    _, dataset = labelled_data(data, **reading)
    splits: Any = fm.random_splits(dataset, runs or 3, train_per_class, test_per_class, settings.get("random_state", 0))
    if test is not None:
        if train_per_class or test_per_class or runs:
            raise ValueError("--test fixes the split, so it excludes --train-per-class, --test-per-class and --runs")
        splits = [(dataset, labelled_data(test, **reading)[1])]
    results = fm.compare(_models(dataset, methods, settings), splits)
    if as_json:
        print(json.dumps({method: fm.summarize(runs) for method, runs in results.items()}, indent=2))
    else:
        print_table(summary_rows(results))
    if report:
        write_report(report, data, results)
