"""Pegasos on a generated memory map past 2^31 values: time, peak anonymous memory (Linux), and held-out mean AP.

python -m bench.large_store FOLDER    (needs 9 GB there)
"""

import argparse
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import fastmeda as fm

ROWS, HELD_OUT, WIDTH, CONCEPTS = 12_500, 500, 176_064, 99


def generate(path):
    """Unit noise, plus a shift along each present concept's own columns."""
    random = np.random.default_rng(0)
    labels = random.random((ROWS + HELD_OUT, CONCEPTS)) < 0.1
    owner = random.integers(CONCEPTS, size=WIDTH)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (ROWS + HELD_OUT, WIDTH))
    for row, present in zip(X, labels, strict=True):
        row[:] = random.standard_normal(WIDTH, np.float32) + np.float32(0.25) * present[owner]
    X.flush()
    return labels.astype(int)


def watch_memory(peaks):
    while True:
        peaks.append(int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]))
        time.sleep(0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as folder:
        labels, peaks = generate(Path(folder, "signatures.npy")), []
        X = np.load(Path(folder, "signatures.npy"), mmap_mode="r")
        threading.Thread(target=watch_memory, args=(peaks,), daemon=True).start()
        start = time.perf_counter()
        model = fm.PegasosSVC().fit(X[:ROWS], labels[:ROWS])
        print(f"{model.n_epochs} epochs on {ROWS} x {WIDTH} in {time.perf_counter() - start:.1f} s")
        scores = model.decision_function(X[ROWS:])
        print(f"held-out mean AP {fm.metrics.mean_average_precision(labels[ROWS:], scores):.4f}")
        print(f"peak RssAnon {max(peaks) * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
