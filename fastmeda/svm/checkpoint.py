"""Pegasos checkpoints in the configured work_dir, named by everything that the run depends on."""

import zipfile
from pathlib import Path

import numpy as np

from fastmeda._core import settings
from fastmeda._core.files import atomic_file
from fastmeda._core.progress import log
from fastmeda._core.types import Array
from fastmeda.formats.state import fingerprint
from fastmeda.svm.sgd import Iterate, Plan


class Checkpoint:
    def __init__(self, plan: Plan, *inputs: object) -> None:
        folder, self._path = settings.current().work_dir, None
        if folder is not None:
            probes = np.asarray(plan.data.array[plan.rows[:: 1 + len(plan.rows) // 32]])
            name = fingerprint([plan.rows, plan.moments, plan.paper, plan.shuffle, plan.seed, probes, *inputs])
            self._path = Path(folder, f"pegasos-{name[:24]}.npz")

    def restore(self, fresh: Iterate) -> tuple[Iterate, list[Array]]:
        """The saved state and a record for each finished epoch, or else a fresh start."""
        if self._path is None or not self._path.exists():
            return fresh, []
        try:
            with np.load(self._path) as saved:
                fields = {**saved, "t": int(saved["t"])}
        except (zipfile.BadZipFile, ValueError, EOFError) as error:
            raise ValueError(f"the checkpoint {self._path} is damaged; delete it to start again") from error
        history = list(fields.pop("history"))
        log.info("Resuming Pegasos after epoch %d", len(history))
        return Iterate(**fields), history

    def save(self, state: Iterate, history: list[Array]) -> None:
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(self._path) as file:
                np.savez(file, history=history, **vars(state))

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
