"""The folder beside a model in which one `train` at a time keeps what it needs to resume."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

_LOCK = ".train.lock"
_MARKER = ".made-by-fastmeda"
_WORK_STORE = re.compile(r"store-[0-9a-f]{16}(\.lock)?")


@contextlib.contextmanager
def work_folder(output: str) -> Iterator[Path]:
    """Work stores outlive a failure. Whatever else someone has put in the folder is never removed."""
    folder = Path(f"{output}.fastmeda-work")
    lock = _lock(folder, output)
    try:
        yield folder
        _remove_stores(folder)
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        if os.listdir(folder) == [_MARKER]:
            (folder / _MARKER).unlink()
            with contextlib.suppress(OSError):  # the next run has just moved in
                folder.rmdir()
        os.close(lock)


def _lock(folder: Path, output: str) -> int:
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            (folder / _MARKER).touch()
        if os.path.lexists(folder) and not folder.is_dir():
            raise FileExistsError(f"{folder} is in the way of the work folder; move it, or choose another -o")
        try:
            lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:  # the last run has just removed the folder
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise OSError(f"another process is training {output}; wait for it, or choose another -o") from None
        except OSError:  # a file system without locks
            return lock
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(lock), os.stat(folder / _LOCK)):  # a lock on a removed file keeps no one out
                return lock
        os.close(lock)


def _remove_stores(folder: Path) -> None:
    for entry in folder.iterdir():
        if not _WORK_STORE.fullmatch(entry.name):
            continue
        if entry.is_file():
            entry.unlink()
        elif (folder / _MARKER).exists():
            shutil.rmtree(entry, ignore_errors=True)
