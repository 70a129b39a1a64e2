"""Groups of samples that must stay on one side of a split: those that the user names, and copies."""

import collections
import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np
import xxhash
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fastmeda._core.parallel import map_indices
from fastmeda._core.types import Array

_GLANCE = 64  # values of a signature that tell most rows apart


def joined(*groupings: Array | None) -> Array:
    """Group numbers, such that samples that share a group in any of the groupings share one."""
    numbered = [np.unique(each, return_index=True, return_inverse=True)[1:] for each in groupings if each is not None]
    leaders = np.concatenate([firsts[groups] for firsts, groups in numbered])
    count = len(leaders) // len(numbered)
    links = coo_array((np.ones(len(leaders)), (np.tile(np.arange(count), len(numbered)), leaders)), (count, count))
    return connected_components(links, directed=False)[1]


def _copies(glances: Sequence[Hashable], digest: Callable[[int], int]) -> Array:
    """For each item, the first that equals it. Only items that look alike at a glance are read in full."""
    times_seen = collections.Counter(glances)
    alike = [i for i, glance in enumerate(glances) if times_seen[glance] > 1]
    firsts: dict[int, int] = {}
    originals = np.arange(len(glances))
    for i, content in zip(alike, map_indices(lambda i: digest(alike[i]), len(alike)), strict=True):
        originals[i] = firsts.setdefault(content, i)
    return originals


def copied_files(paths: Sequence[str]) -> Array:
    """Group numbers that files with the same bytes share. A file that cannot be read is known by its path."""

    def digest(i: int) -> int:
        try:
            return xxhash.xxh3_128_intdigest(Path(paths[i]).read_bytes())
        except OSError:
            return xxhash.xxh3_128_intdigest(os.fsencode(paths[i]))

    return _copies([os.path.getsize(path) if os.path.isfile(path) else path for path in paths], digest)


def copied_rows(signatures: Array) -> Array:
    """Group numbers that equal rows share."""
    glances = [hash(row[:_GLANCE].tobytes()) for row in signatures]
    return _copies(glances, lambda i: xxhash.xxh3_128_intdigest(signatures[i].tobytes()))
