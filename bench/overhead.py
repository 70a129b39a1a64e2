"""Where the cores' time goes in `fastmeda train` and `predict`. Needs Linux's `perf`.

python -m bench.overhead TRAIN TEST [--methods A,B] [--symbols N]
"""

import argparse
import collections
import os
import re
import subprocess
import sys
import tempfile

PERIOD = 1e-3
# The first pattern that matches "library symbol" wins. Threads that spin while they wait count as idle.
KINDS = {
    "idle": r"libgomp|blas_thread_server|sched_yield",
    "copies": r"mem(move|cpy|set)|_to_contig|_to_strided|_cast_|copy_",
    "work": r"float(32|64)_|openblas|cv2|_imaging|libjpeg|libpng|libz|_k_means",
    "system": r"kernel",
    "Python and NumPy": r"",
}


def profile(arguments, folder):
    """Wall seconds, and the seconds in each "library symbol"."""
    data = os.path.join(folder, "perf.data")
    record = ["perf", "record", "-q", "-B", "-e", "cpu-clock", "-c", str(int(PERIOD * 1e9)), "-o", data]
    command = ["bash", "-c", 'TIMEFORMAT=%R; time "$@"', "", sys.executable, "-m", "fastmeda", *arguments, "-q"]
    wall = subprocess.run(record + command, check=True, capture_output=True, text=True).stderr.split()[-1]
    lines = subprocess.check_output(["perf", "script", "-i", data, "-F", "ip,sym,dso"], text=True).splitlines()
    places = (re.fullmatch(r"\s*\w+ (.*) \((?:.*/)?(.*)\)", line) for line in lines)
    counts = collections.Counter(f"{place[2]} {place[1]}" for place in places if place)
    return float(wall), {place: count * PERIOD for place, count in counts.most_common()}


def kind_of(place):
    return next(kind for kind, pattern in KINDS.items() if re.search(pattern, place))


def report(title, wall, seconds, symbols):
    total, kinds = wall * len(os.sched_getaffinity(0)), dict.fromkeys(KINDS, 0.0)
    for place, spent in seconds.items():
        kinds[kind_of(place)] += spent
    kinds["idle"] += total - sum(seconds.values())
    print(f"{title:20}{wall:6.1f} s", *(f"{kind} {spent / total:5.1%}" for kind, spent in kinds.items()), sep="   ")
    for place, spent in list(seconds.items())[:symbols]:
        print(f"    {spent / total:6.1%} {kind_of(place):18}{place}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--methods", default="gaussian")
    parser.add_argument("--symbols", type=int, default=0, help="List so many of the busiest functions.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = os.path.join(folder, "model.fmeda")
        for method in options.methods.split(","):
            train = ["train", options.train, "-o", model, "--method", method]
            for arguments in (train, ["predict", model, options.test]):
                report(f"{arguments[0]} {method}", *profile(arguments, folder), options.symbols)


if __name__ == "__main__":
    main()
