"""Where the commands' results go, and how they look."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Sequence

MEASURE_NAMES = {
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean per-class accuracy",
    "map": "mean AP",
    "interpolated_map": "interpolated mean AP",
}


def csv_output() -> Callable[[Iterable[object]], object]:
    """A function that prints one row."""
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\r\n")  # it quotes only the line breaks that are in its terminator

    def write_row(cells: Iterable[object]) -> None:
        line.seek(0)
        line.truncate()
        writer.writerow(cells)
        sys.stdout.write(line.getvalue().removesuffix("\r\n") + "\n")

    return write_row


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def show_measure(name: str, value: float, spread: float | None = None) -> str:
    if "accuracy" in name:
        return f"{value:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return f"{value:.3f}" + ("" if spread is None else f" ± {spread:.3f}")
