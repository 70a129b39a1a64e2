"""`score`."""

import json
import math

import numpy as np

from fastmeda import metrics
from fastmeda.cli.output import print_table
from fastmeda.io.trec import read_judgements, read_run


def score(run: str, judgements: str, as_json: bool) -> None:
    ranked, judged = read_run(run), read_judgements(judgements)
    if not any(set(ranked[topic]) & set(judged.get(topic, ())) for topic in ranked):
        raise ValueError(f"{judgements} judges no document of {run}; topics and document names must be spelt alike")
    functions = {"map": metrics.trec_average_precision, "inferred_map": metrics.inferred_average_precision}
    each = {topic: {key: f(ranked[topic], judged.get(topic, {})) for key, f in functions.items()} for topic in ranked}
    scored = {topic: values for topic, values in each.items() if not math.isnan(values["map"])}
    if not scored:
        raise ValueError(f"{judgements} has no relevant document for any topic of {run}")
    means = {key: float(np.mean([values[key] for values in scored.values()])) for key in functions}
    empty = [topic for topic in each if topic not in scored]
    if as_json:
        print(json.dumps({**means, "per_class": scored, "without_positives": empty}, indent=2))
        return
    rows = [
        [name, *(f"{value:.4f}" for value in values.values())] for name, values in [*scored.items(), ("mean", means)]
    ]
    print_table([["topic", "AP", "inferred AP"], *([topic, "no positives", ""] for topic in empty), *rows])
