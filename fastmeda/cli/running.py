"""What every command does with the options that they share."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import click

from fastmeda._core.settings import configure
from fastmeda.cli.inputs import Reader
from fastmeda.io.images import UnreadableFileError


def run_command(command: Callable[..., None], options: dict, threads: int | None, scheduler: str | None) -> None:
    """The seed joins the settings, and the options for reading data become one `Reader`."""
    if (seed := options.pop("seed", None)) is not None:
        options["settings"]["random_state"] = seed
    if reading := {
        field.name: options.pop(field.name) for field in dataclasses.fields(Reader) if field.name in options
    }:
        options["reader"] = Reader(**reading)
    network = options.pop("network", None)
    try:
        with _resources(threads, scheduler), configure(network=network):
            command(**options)
    except UnreadableFileError as error:
        hint = "" if reading.get("skip_bad", True) else " (--skip-bad names and leaves out all such files)"
        raise click.ClickException(f"{error}{hint}") from error


@contextlib.contextmanager
def _resources(threads: int | None, scheduler: str | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        client = None
        if scheduler:
            try:
                from distributed import Client
            except ImportError as error:
                raise ImportError("--scheduler needs Dask: pip install distributed") from error
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        stack.enter_context(configure(threads=threads, client=client))
        yield
