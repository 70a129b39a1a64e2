"""`score`."""

import json

import numpy as np

from fastmeda import metrics
from fastmeda._core.progress import log
from fastmeda.cli.output import print_table
from fastmeda.io.trec import count_strata, read_judgements, read_run

_MEASURES = {"map": metrics.trec_average_precision, "inferred_map": metrics.inferred_average_precision}


def score(run: str, judgements: str, complete: bool, as_json: bool) -> None:
    """As trec_eval does, the mean is over the run's judged topics, or with `complete` over all judged topics."""
    ranked, judged = read_run(run), read_judgements(judgements)
    if not any(set(ranked[topic]) & set(judged.get(topic, ())) for topic in ranked):
        raise ValueError(f"{judgements} judges no document of {run}; topics and document names must be spelt alike")
    topics = [topic for topic in ranked if topic in judged]
    unanswered = [topic for topic in judged if topic not in ranked]
    if complete:
        topics += unanswered
    elif unanswered:
        log.warning("The run lacks %d of the judged topics; --complete counts them as 0", len(unanswered))
    if count_strata(judgements) > 1:
        log.warning("%s has several strata; the inferred AP is trec_eval's, which takes them as one", judgements)
    empty = [topic for topic in {**ranked, **judged} if max(judged.get(topic, {}).values(), default=0) <= 0]
    empty = [topic for topic in empty if complete or topic in ranked]
    scored = {
        topic: {key: 0.0 if topic in empty else f(ranked.get(topic, {}), judged[topic]) for key, f in _MEASURES.items()}
        for topic in topics
    }
    means = {key: float(np.mean([values[key] for values in scored.values()])) for key in _MEASURES}
    if as_json:
        print(json.dumps({**means, "per_class": scored, "without_positives": empty}, indent=2))
        return
    rows = [[topic, "not judged", ""] for topic in ranked if topic not in judged]
    for name, values in [*scored.items(), ("mean", means)]:
        rows.append([name, *(f"{value:.4f}" for value in values.values())])
    print_table([["topic", "AP", "inferred AP"], *rows])
