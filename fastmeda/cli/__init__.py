"""The `fastmeda` command."""

import io
import os
import signal
import sys


def main() -> None:
    # Every file that a command writes survives a kill, so Ctrl-C may simply end the process, at once.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    if isinstance(sys.stdout, io.TextIOWrapper):  # the names of files and folders need not be valid in any encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")

    import click

    from fastmeda.cli.commands import commands

    try:
        status = commands.main(prog_name="fastmeda", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _fail(error.format_message(), error.exit_code)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, MemoryError, ImportError) as error:
        status = _fail(str(error) or "out of memory")
    sys.exit(status)


def _fail(message: str, status: int = 1) -> int:
    print("Error:", *message.split(), file=sys.stderr)
    return status
