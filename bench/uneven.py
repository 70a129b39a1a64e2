"""Mean per-class accuracy when a third of the classes each have 100, 20 and 5 training images.

python -m bench.uneven TRAIN TEST
"""

import argparse

import numpy as np

import fastmeda as fm

COUNTS = (100, 20, 5)
RUNS = 3
MODELS = {
    "`gaussian`": ("gaussian", {}),
    "`gaussian`, Pegasos": ("gaussian", {"solver": "pegasos"}),
    "`multi-meda`": ("multi-meda", {}),
    "`multi-meda`, Pegasos": ("multi-meda", {"solver": "pegasos"}),
}


def uneven_part(data, seed):
    random, classes = np.random.default_rng(seed), np.unique(data.labels)
    counts = random.permutation(np.resize(COUNTS, len(classes)))
    rows = [random.permutation(np.flatnonzero(data.labels == c))[:n] for c, n in zip(classes, counts, strict=True)]
    return data.take(np.sort(np.concatenate(rows)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=fm.read_dataset)
    parser.add_argument("test", type=fm.read_dataset)
    options = parser.parse_args()
    models = {
        (row, balance): fm.make_method(name, balance=balance, **settings)
        for row, (name, settings) in MODELS.items()
        for balance in (False, True)
    }
    results = fm.compare(models, ((uneven_part(options.train, seed), options.test) for seed in range(RUNS)))
    print("| Method | `balance=False` | Default |\n|---|--:|--:|")
    for row in MODELS:
        found = (fm.summarize(results[row, balance]) for balance in (False, True))
        cells = (f"{100 * f['mean_class_accuracy']:.1f} ± {100 * f['std']['mean_class_accuracy']:.1f}" for f in found)
        print(f"| {row} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
