"""The Multi-MEDA paper's three configurations, and dense SIFT, on a training and a test set.

python -m bench.multi_meda_paper TRAIN TEST
"""

import argparse

from sklearn.pipeline import make_pipeline

import fastmeda as fm
from fastmeda._core.limits import spans
from fastmeda.models.heads import Inputs
from fastmeda.tasks.labels import read_task

CONFIGURATIONS = {
    "PCA-SIFT, 150 words, 5 letters": ([fm.PCASIFT()], 150, 5),
    "PCA-SIFT, 360 words, 10 letters": ([fm.PCASIFT()], 360, 10),
    "Harris SIFT, 500 words, 10 letters": ([fm.KeypointSIFT("harris")], 500, 10),
    "Dense RootSIFT + PCA, 360 words, 10 letters": ([fm.DenseSIFT(), fm.DescriptorPCA(36, root=True)], 360, 10),
}
C = (1, 10, 100)  # chosen by cross-validation on the training set


def models(descriptors, n_words, n_bins):
    bow = make_pipeline(*descriptors, fm.BoWEncoder(n_words), fm.KernelSVC("chi2", C))
    meda = make_pipeline(*descriptors, fm.MEDAEncoder(n_bins), fm.KernelSVC("chi2", C))
    eq7, eq8, product = (
        make_pipeline(*descriptors, fm.MultiMEDAClassifier(n_bins, form=form, C=C))
        for form in ("joint", "log", "product")
    )
    return {
        "Bag of words": [bow],
        "MEDA": [meda],
        "Multi-MEDA, Eq. 7": [eq7],
        "Multi-MEDA, Eq. 8": [eq8],
        "Multi-MEDA, product form": [product],
        "MEDA + Eq. 8": [meda, eq8],
        "MEDA + product form": [meda, product],
        "Bag of words + MEDA": [bow, meda],
        "Bag of words + MEDA + Eq. 8": [bow, meda, eq8],
        "Bag of words + MEDA + product form": [bow, meda, product],
    }


def results(configuration, train, test):
    """Every row from one extraction. A Gram matrix that has collapsed is reported as such."""
    rows = {name: fm.LateFusion(members) for name, members in models(*configuration).items()}
    designs = {name: model.design() for name, model in rows.items()}
    union = fm.EncoderUnion([chain for design in designs.values() for chain in design.chains]).fit(train.paths)
    X, T, task = Inputs(union.transform(train.paths)), Inputs(union.transform(test.paths)), read_task(train)
    for (name, model), chains in zip(rows.items(), spans(len(each.chains) for each in designs.values()), strict=True):
        try:
            scores = model.fit_head(designs[name].head, union, X, task, slice(*chains)).score_inputs(T)
        except ValueError as error:
            if "collapsed" not in str(error):
                raise
            yield name, "collapsed"
            continue
        found = task.measure(task.truth(test.labels, test.concepts), model.class_scores(scores)).overall
        yield name, f"{found['map']:.3f}" if task.multilabel else f"{100 * found['mean_class_accuracy']:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=fm.read_dataset)
    parser.add_argument("test", type=fm.read_dataset)
    options = parser.parse_args()
    columns = [dict(results(each, options.train, options.test)) for each in CONFIGURATIONS.values()]
    print("| |", " | ".join(CONFIGURATIONS), "|\n|---" + "|--:" * len(columns) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
