"""Where the commands' results go, and how they look."""

import csv
import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence

MEASURE_NAMES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean per-class accuracy",
    "map": "mean AP",
    "interpolated_map": "interpolated mean AP",
}


def check_writable(path: str | None, *inputs: str) -> None:
    """Before the work, so that none is lost."""
    folder = os.path.dirname(path or "") or "."
    if path and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise OSError(f"cannot write {path}: the folder {folder} is missing or read-only")
    if path and os.path.exists(path) and any(os.path.samefile(path, source) for source in inputs):
        raise ValueError(f"cannot write {path}: it is an input of this command")


def csv_output() -> Callable[[Iterable[object]], object]:
    """A function that prints one row."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names need not be valid in any encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return csv.writer(sys.stdout, lineterminator="\n").writerow


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def show_measure(name: str, value: float, spread: float | None = None) -> str:
    if "accuracy" in name:
        return f"{value:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return f"{value:.3f}" + ("" if spread is None else f" ± {spread:.3f}")
