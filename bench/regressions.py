"""Benchmark two commits, and fail if a ratio to a peer has really fallen.

    python -m bench.regressions OLD [NEW] [-- pytest arguments]

Both are built afresh and run under this checkout's benchmarks. A fall counts when it is over 10% in the
first run and again in two more runs of that case, since one slow spell on the machine is no regression.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ALLOWED_FALL = 0.10


def build(commit, folder):
    (folder / "source").mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder / "source"], input=archive, check=True)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder / "site"]
    subprocess.run([*install, folder / "source"], check=True)
    shutil.copytree(Path(__file__).parent, folder / "site" / "bench")
    return folder / "site"


def ratios(site, arguments):
    """{(test, peer): ratio}"""
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    command = [sys.executable, "-m", "pytest", "-q", "--rootdir=.", "--benchmark-json=run.json", *arguments]
    finished = subprocess.run(command, cwd=site, env=environment, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stdout + finished.stderr)
    cases = json.loads((site / "run.json").read_text())["benchmarks"]
    return {(case["fullname"], row["peer"]): row["ratio"] for case in cases for row in case["extra_info"]["races"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?", default="HEAD")
    own = sys.argv[1 : (sys.argv + ["--"]).index("--")]
    commits, arguments = parser.parse_args(own), sys.argv[len(own) + 2 :] or ["bench"]
    with tempfile.TemporaryDirectory() as folder:
        sites = [build(commit, Path(folder, name)) for name, commit in vars(commits).items()]
        old, new = (ratios(site, arguments) for site in sites)
        for key in old:
            print(f"{key[0]:70}{key[1]:16}{old[key]:9.2f}{new[key]:9.2f}")
        fallen = list(old)
        for again in (True, True, False):
            fallen = [key for key in fallen if new[key] < (1 - ALLOWED_FALL) * old[key]]
            if fallen and again:
                old, new = (ratios(site, sorted({test for test, _ in fallen})) for site in sites)
    sys.exit("\n".join(f"Regression: {test} against {peer}" for test, peer in fallen) or 0)


if __name__ == "__main__":
    main()
