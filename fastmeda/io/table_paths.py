"""From a path or an id in a table to a file on this machine."""

import os
import re
import unicodedata

from fastmeda._core.types import PathLike
from fastmeda.io.folders import INPUT_SUFFIXES, suffix
from fastmeda.io.names import as_seen

_ROOTED = re.compile(r"/|[A-Za-z]:/")
_TRIED_PATHS = 200


def has_input_suffix(cell: str) -> bool:
    return suffix(cell) in INPUT_SUFFIXES


class FileFinder:
    """Finds a table's files under `root`, or beside the table."""

    def __init__(self, table: PathLike, root: PathLike | None) -> None:
        self.table = table
        self.root = root
        self.base = os.path.dirname(table) if root is None else root
        self._stems: dict[str, dict[str, list[str]]] = {}

    def exists(self, cell: str) -> bool:
        """Whether the cell names a file, with or without its suffix."""
        path = cell.replace("\\", "/")
        tails = [path]
        if self.root is not None and _ROOTED.match(path):
            tails += [_tail(path, depth) for depth in range(1, path.count("/") + 1)]
        return any(map(self._matches, tails))

    def locate(self, cells: list[str]) -> list[str]:
        """A file that is missing keeps its place, so that it can be named or skipped later."""
        paths = [cell.replace("\\", "/") for cell in cells]
        if self.root is not None:
            moved = self._under_root([path for path in paths if _ROOTED.match(path) and not self._matches(path)])
            paths = [moved.get(path, path) for path in paths]
        return list(map(self._file, paths))

    def _under_root(self, lost: list[str]) -> dict[str, str]:
        """Paths from another machine all lose the same leading folders, so that no two become one."""
        if not lost:
            return {}
        shared = len(os.path.commonprefix([path.split("/")[:-1] for path in lost]))
        sample = lost[:: len(lost) // _TRIED_PATHS + 1]
        depth = max(
            range(1, max(shared, 1) + 1),
            key=lambda depth: sum(bool(self._matches(_tail(path, depth))) for path in sample),
        )
        return {path: _tail(path, depth) for path in lost}

    def _file(self, path: str) -> str:
        as_written = os.path.join(self.base, path)
        if path.isascii() and has_input_suffix(path):
            return as_written
        found = self._matches(path)
        if len(found) > 1:
            raise ValueError(f"{self.table}: {path} may be {' or '.join(found)}; write its suffix in the table")
        return found[0] if found else as_written

    def _matches(self, path: str) -> list[str]:
        """Tables made on macOS may spell accents differently, and those pasted from the web, spaces."""
        for spelling in dict.fromkeys([path, as_seen(path), unicodedata.normalize("NFD", path)]):
            whole = os.path.join(self.base, spelling)
            folder, name = os.path.split(whole)
            if not has_input_suffix(name) and (names := self._files_by_stem(folder).get(name)):
                return [os.path.join(folder, each) for each in names]
            if os.path.isfile(whole):
                return [whole]
        return []

    def _files_by_stem(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._stems:
            stems = self._stems[folder] = {}
            names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
            for name in sorted(filter(has_input_suffix, names)):
                stems.setdefault(os.path.splitext(name)[0], []).append(name)
        return self._stems[folder]


def _tail(path: str, depth: int) -> str:
    return "/".join(path.split("/")[depth:]).lstrip("/")
