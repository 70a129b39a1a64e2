"""The commands and their options. Each loads its implementation only when it runs, so that --help is quick."""

import ast
import contextlib
import gc
import importlib
import logging
import os
from collections.abc import Callable

import click

from fastmeda import __version__

_METHODS = "meda, multi-meda, bow, fusion, gaussian, fisher, vlad, best, dino or dino-fast"
_EXISTING = click.Path(exists=True)
_FILE = click.Path(exists=True, dir_okay=False)
_COUNT = click.IntRange(min=1)


def _parse_value(text: str) -> object:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    return tuple(map(_parse_value, text.split(","))) if "," in text else text


def _parse_settings(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, object]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"expected NAME=VALUE, not {wrong[0]!r}")
    return {name.strip().replace("-", "_"): _parse_value(text) for name, text in (p.split("=", 1) for p in pairs)}


def _option(*names: str, **details: object) -> click.Option:
    return click.Option(names, **details)  # type: ignore[arg-type]


_MODEL = click.Argument(["model"], type=_FILE)
_DATA = click.Argument(["data"], type=_EXISTING)
_INPUTS = click.Argument(["inputs"], nargs=-1, required=True, type=_EXISTING, metavar="INPUT...")
_METHOD = _option("--method", metavar="NAME", help=f"{_METHODS}.  [default: gaussian]")
_JSON = _option("--json", "as_json", is_flag=True, help="Print JSON; measures are fractions.")
_REPORT = _option("--report", type=click.Path(dir_okay=False), help="Write a self-contained HTML report.")
_READING = [
    _option("--root", type=click.Path(exists=True, file_okay=False), help="Where a table's paths start."),
    _option("--concepts", type=_FILE, help="The column names of a concept table that has no header."),
    _option("--skip-bad", is_flag=True, help="Name and leave out unreadable files, instead of stopping."),
]
_COLUMNS = [
    _option("--label-column", metavar="NAME", help="A table's column of labels: its heading, or its number from 1."),
    _option("--group-column", metavar="NAME", help="Its column of groups, which splits keep whole.  [default: group]"),
    _option("--weight-column", metavar="NAME", help="Its column of weights.  [default: weight or sample_weight]"),
    _option("--tag-separator", metavar="TEXT", help="What separates tags in a cell; none if a cell is one class."),
]
_RESOURCES = [
    _option("--threads", type=_COUNT, help="Threads to use.  [default: all cores]"),
    _option("-q", "--quiet", is_flag=True, help="Print only results, warnings and errors."),
]
_SCHEDULER = _option("--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster.")
_MOVED_NETWORK = _option("--network", type=_EXISTING, help="Where the model's network is now, if it has moved.")


def _training_options(hidden: bool) -> list[click.Option]:
    return [
        _option(
            "--set",
            "settings",
            multiple=True,
            metavar="NAME=VALUE",
            callback=_parse_settings,
            hidden=hidden,
            help="Set a parameter for training, such as C=1,10,100 or pyramid=1,2,3x1. Repeatable.",
        ),
        _option("--seed", type=click.IntRange(0, 2**32 - 1), hidden=hidden, help="The random seed.  [default: 0]"),
    ]


_RUNNING = [*_training_options(hidden=False), *_RESOURCES]
_ON_DATA = [*_READING, *_COLUMNS, _SCHEDULER, *_RUNNING]
# A trained model has nothing to set, but scripts pass the same --seed to every command.
_WITH_MODEL = [*_READING, *_COLUMNS, _MOVED_NETWORK, _SCHEDULER, *_training_options(hidden=True), *_RESOURCES]


def _runner(module: str, function: str) -> Callable[..., None]:
    def run(*, threads: int | None = None, quiet: bool = False, scheduler: str | None = None, **given: object) -> None:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("fastmeda").setLevel(logging.WARNING if quiet else logging.INFO)
        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # its idle threads would spin for 2^28 cycles
        if threads:
            os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], str(threads)))
        gc.disable()  # modules are never garbage, and scanning them takes a fifth of the start and most of the exit
        from fastmeda.cli.running import run_command

        command = getattr(importlib.import_module(f"fastmeda.cli.{module}"), function)
        gc.freeze()
        gc.enable()
        run_command(command, given, threads, scheduler)

    return run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def commands() -> None:
    """Image signatures and classifiers on ordinary CPUs.

    DATA is a folder of class folders, a table of paths and labels, or a feature store.
    The files are images, or .npy descriptor sets.
    """


def _add(name: str, module: str, summary: str, *params: click.Parameter) -> None:
    commands.add_command(click.Command(name, callback=_runner(module, name), params=list(params), help=summary))


_add("demo", "demo", "Train and test on scikit-learn's handwritten digits.", _METHOD, *_RUNNING)
_add(
    "train",
    "train",
    "Train a model on DATA.",
    _DATA,
    _option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="The model file to write."),
    _METHOD,
    *_ON_DATA,
)
_add(
    "predict",
    "predict",
    "Print CSV predictions for files, folders, tables or stores.\n\n"
    "A score is an SVM margin: higher is surer, and the best may be below 0. "
    "For probabilities, train with --set probability=true.",
    _MODEL,
    _INPUTS,
    _option("-k", "--top-k", type=_COUNT, default=1, help="Rows for each image, best first (single-label models)."),
    *_WITH_MODEL,
)
_add("evaluate", "predict", "Measure a model on DATA.", _MODEL, _DATA, _JSON, _REPORT, *_WITH_MODEL)
_add(
    "encode",
    "train",
    "Write DATA's signatures to a feature store, or resume one.",
    _DATA,
    _option("-o", "--output", required=True, type=click.Path(file_okay=False), help="The store's folder."),
    _METHOD,
    _option("--model", type=_EXISTING, help="Use the encoder of this model, or of this store."),
    _MOVED_NETWORK,
    _option("--dtype", type=click.Choice(["float32", "float16"]), default="float32", show_default=True),
    _option("--prune", is_flag=True, help="Allow the store to lose its labels, or the rows of files not in DATA."),
    *_ON_DATA,
)
_add(
    "compare",
    "compare",
    "Compare methods on the same splits of DATA.",
    _DATA,
    _option(
        "--methods",
        metavar="A,B",
        help=f"Any of {_METHODS}.  [default: meda, multi-meda, bow, gaussian and fisher; "
        "and dino and dino-fast, once their weights are downloaded]",
    ),
    _option("--train-per-class", type=_COUNT, help="[default: half]"),
    _option("--test-per-class", type=_COUNT, help="At most so many.  [default: the rest]"),
    _option("--runs", type=_COUNT, help="Random splits.  [default: 3]"),
    _option("--test", type=_EXISTING, help="A fixed test set; DATA is then all for training."),
    _JSON,
    _REPORT,
    *_ON_DATA,
)
_add(
    "rank",
    "rank",
    "Order images, or the shots of videos, for each concept.",
    _MODEL,
    _INPUTS,
    _option("--concept", "chosen", multiple=True, help="Only this concept. Repeatable."),
    _option("--top", type=_COUNT, help="Rows for each concept.  [default: all]"),
    _option("--interval", type=click.FloatRange(min=0.01), default=2.0, show_default=True, help="Seconds in a shot."),
    _option("--shots", type=_FILE, help="Shot boundaries instead: lines of [video,] start [, end]."),
    _option("--format", "layout", type=click.Choice(["csv", "trec"]), default="csv", show_default=True),
    *_WITH_MODEL,
)
_add(
    "score",
    "score",
    "Measure a TREC run against judgements: AP and inferred AP.",
    click.Argument(["run"], type=_FILE),
    click.Argument(["judgements"], type=_FILE),
    _option("-c", "--complete", is_flag=True, help="Count judged topics that the run lacks as 0."),
    _JSON,
)
_add(
    "info",
    "info",
    "Describe a model or a feature store.",
    click.Argument(["path"], type=_EXISTING, metavar="MODEL_OR_STORE"),
    _JSON,
)
