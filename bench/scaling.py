"""Time and peak anonymous memory (Linux) of encode, train and predict at 10,000 and 100,000 images.

python -m bench.scaling CLASS_FOLDERS SCRATCH_FOLDER    (the images are linked again and again)
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fastmeda as fm

ROUTES = {
    "train, chi-squared landmarks": ["--set", "feature_map=landmarks"],
    "train, explicit chi-squared map": ["--set", "feature_map=chi2"],
    "train, Multi-MEDA landmarks": ["--method", "multi-meda"],
}


def measure(*args):
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", "fastmeda", *map(str, args), "-q"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak * 1024 / 1e6


def run(data, count, folder):
    for i, (path, label) in zip(range(count), itertools.cycle(zip(data.paths, data.labels, strict=True))):
        (folder / "images" / label).mkdir(parents=True, exist_ok=True)
        (folder / "images" / label / f"{i}{Path(path).suffix}").symlink_to(Path(path).resolve())
    yield "encode", measure("encode", folder / "images", "-o", folder / "store", "--method", "meda")
    for number, (name, options) in enumerate(ROUTES.items()):
        yield name, measure("train", folder / "store", "-o", folder / str(number), "--set", "solver=pegasos", *options)
    yield "predict", measure("predict", folder / "0", folder / "images")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=fm.read_dataset)
    parser.add_argument("scratch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        small, large = (dict(run(options.data, count, Path(folder, str(count)))) for count in (10_000, 100_000))
    print("| | 10,000 images | 100,000 images | Ratio of times |\n|---|--:|--:|--:|")
    for name in small:
        cells = ("{:.1f} s, {:,.0f} MB".format(*each[name]) for each in (small, large))
        print(f"| {name} |", " | ".join(cells), f"| {large[name][0] / small[name][0]:.1f} |")


if __name__ == "__main__":
    main()
