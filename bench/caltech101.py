"""The Gaussians paper's protocol on a Caltech-101 folder: its table, and its curve as a picture.

    python -m bench.caltech101 FOLDER [--curve FILE]

Within a run the training sets are nested, and the test set (up to 50 a class) is fixed. The encoder is fitted
on the smallest training set, so that each image is encoded once a run.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import fastmeda as fm

SIZES = (1, 3, 5, 10, 15, 20, 25, 30)
PAPER = {15: 68.57, 30: 76.25}
PLAIN = [fm.DenseSIFT(), fm.GaussianEncoder((1, 2, 4), scale=512, mean_weight=1, normalize=False)]


def one_run(train, test, random):
    """{row name: {training images a class: accuracy}}"""
    place = np.empty(len(train), int)
    for name in np.unique(train.labels):
        place[train.labels == name] = random.permutation(max(SIZES))
    union = fm.EncoderUnion([*fm.make_method("gaussian").design().chains, PLAIN]).fit(train.take(place == 0).paths)
    X, T = union.transform(train.paths), union.transform(test.paths)
    default, plain = (slice(*span) for span in union.columns_)

    def accuracy(model, columns, size):
        model.fit(X[place < size, columns], train.labels[place < size])
        return 100 * fm.metrics.mean_class_accuracy(test.labels, model.predict(T[:, columns]))

    return {
        "`gaussian`": {size: accuracy(fm.KernelSVC("linear"), default, size) for size in SIZES},
        "`gaussian`, Pegasos, 10 epochs": {size: accuracy(fm.PegasosSVC(), default, size) for size in PAPER},
        "The paper's plain signature": {size: accuracy(fm.KernelSVC("linear"), plain, size) for size in SIZES},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--curve", default="caltech101.svg")
    options = parser.parse_args()
    splits = fm.random_splits(fm.read_dataset(options.folder), options.runs, max(SIZES), 50)
    runs = [one_run(*split, np.random.default_rng(number)) for number, split in enumerate(splits)]

    print("| Training images a class |", " | ".join(map(str, SIZES)), "|\n|---" + "|--:" * len(SIZES) + "|")
    figure, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
    for name in runs[0]:
        found = {size: [run[name][size] for run in runs] for size in runs[0][name]}
        cells = [
            f"{np.mean(found[n]):.1f} ± {np.std(found[n], ddof=len(runs) > 1):.1f}" if n in found else "" for n in SIZES
        ]
        print(f"| {name} |", " | ".join(cells), "|")
        if len(found) == len(SIZES):
            axes.plot(SIZES, [np.mean(each) for each in found.values()], marker=".", label=name.replace("`", ""))
    print("| Published |", " | ".join(str(PAPER.get(size, "")) for size in SIZES), "|")
    axes.plot(list(PAPER), list(PAPER.values()), "kx", label="Published")
    axes.set(xlabel="Training images a class", ylabel="Mean per-class accuracy (%)")
    axes.legend()
    figure.savefig(options.curve)


if __name__ == "__main__":
    main()
