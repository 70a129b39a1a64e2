"""The methods on a network's patches against a float32 linear probe, on the same splits.

    python -m bench.network_accuracy DATA [SET...]

DATA holds the folders scene15, caltech101, materials, eurosat and miml. Each image goes through each network once, and
its tokens are kept in memory (7 GB for Caltech-101).
"""

import argparse
import functools
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import fastmeda as fm

RUNS = 5
FEW = (1, 3, 10)
METHODS = {
    "dino": fm.make_method("dino"),
    "meda": fm.make_method("meda", descriptors="network"),
    "multi-meda": fm.make_method("multi-meda", descriptors="network"),
}


def splits_of(folder):
    """{training images a class: splits}"""
    if folder.name == "miml":
        return {"all": [(fm.read_dataset(folder / "train.csv"), fm.read_dataset(folder / "test.csv"))]}
    if folder.name == "scene15":
        train, test = fm.read_dataset(folder / "train"), fm.read_dataset(folder / "test")
        few = {count: [(part, test) for part, _ in fm.random_splits(train, RUNS, count)] for count in FEW}
        return few | {100: [(train, test)]}
    data = fm.read_dataset(folder)
    whole = 30 if folder.name == "caltech101" else int(np.unique(data.labels, return_counts=True)[1].min()) // 2
    return {count: list(fm.random_splits(data, RUNS, count, 50)) for count in (*FEW, whole)}


def probe_features(paths):
    """The class token beside the mean patch token."""
    steps = make_pipeline(fm.NetworkPatches(precision="float32"), fm.SummaryEncoder()).fit(paths[:1])
    return dict(zip(paths, steps.transform(paths), strict=True))


def probe(features, train, test):
    X, T = (np.array([features[path] for path in part.paths]) for part in (train, test))
    classifier = LogisticRegression(max_iter=1000)
    if train.concepts:
        scores = OneVsRestClassifier(classifier).fit(X, train.labels).decision_function(T)
        return fm.metrics.mean_average_precision(test.labels, scores)
    return fm.metrics.mean_class_accuracy(test.labels, classifier.fit(X, train.labels).predict(T))


def remembering_tokens():
    """The single-layer extractors take the last of `dino`'s layers, which is the same."""
    extractor = METHODS["dino"].design().chains[0][0]
    count = len(extractor.layers)
    tokens = functools.cache(functools.partial(fm.NetworkPatches.apply, extractor))

    def apply(self, path):
        return tokens(path) if len(self.layers) == count else fm.SelectLayer(count - 1, count).apply(tokens(path))

    return mock.patch.object(fm.NetworkPatches, "apply", apply)


def rows(folder):
    splits = splits_of(folder)
    features = probe_features(
        sorted({path for runs in splits.values() for run in runs for part in run for path in part.paths})
    )
    with remembering_tokens():
        for count, runs in splits.items():
            summaries = map(fm.summarize, fm.compare(METHODS, runs).values())
            found = [np.mean([probe(features, *run) for run in runs])]
            found += [summary.get("map") or summary["mean_class_accuracy"] for summary in summaries]
            yield [folder.name, count, *(f"{x:.3f}" if runs[0][0].concepts else f"{100 * x:.1f}" for x in found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=["scene15", "caltech101", "materials", "eurosat", "miml"])
    options = parser.parse_args()
    print("| Set | Training images a class | Probe |", " | ".join(METHODS), "|\n|---" + "|--:" * 5 + "|")
    for name in options.sets:
        for row in rows(options.data / name):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
