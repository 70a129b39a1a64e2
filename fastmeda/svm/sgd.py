"""The Pegasos state of a group of problems, and one pass of it over the data."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from fastmeda import _native
from fastmeda._core.checks import as_real, has_plain_rows, not_finite
from fastmeda._core.limits import batches
from fastmeda._core.mapped import ByReference, read_ahead
from fastmeda._core.parallel import thread_count
from fastmeda._core.types import Array

CHUNK_BYTES = 2**28
RUN_BYTES = 2**17  # disks read runs of this size about as fast as they read in order
_AVERAGING_POWER = 3  # iterate t counts as t^3, which forgets the wild early steps


def readable_rows(X: Array, rows: Array) -> tuple[Array, Array]:
    """X and rows themselves if kernels can read them in place, and otherwise a copy of these rows."""
    return (X, rows) if has_plain_rows(X) else (as_real(X[rows]), np.arange(len(rows)))


def standardization(X: Array, rows: Array, dtype: np.dtype) -> tuple[Array, float]:
    """The mean of X[rows], and the gain that gives the centred rows a mean square norm of 1."""
    anchor, (sums, squares) = np.array(X[rows[0]], dtype), np.zeros((2, X.shape[1]))
    for batch in batches(len(rows), 4 * X.shape[1]):
        part = readable_rows(X, rows[batch])
        _native.for_dtype(anchor.dtype).column_moments(*part, anchor, sums, squares, thread_count())
    if not np.isfinite(squares).all():
        raise not_finite("X")
    variance = (squares / len(rows) - (sums / len(rows)) ** 2).sum()
    return (anchor + sums / len(rows)).astype(dtype), float(variance**-0.5) if variance > 0 else 1.0


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a pass needs and never changes. Block sizes come from the whole job, so any grouping agrees."""

    data: ByReference
    rows: Array
    centre: Array
    gain: float
    n_problems: int
    paper: bool
    shuffle: bool
    seed: int
    moments: tuple[Array, float]  # of the data, by which a checkpoint knows it

    def chunks(self, t: int) -> list[tuple[Array, Array]]:
        """The order of the pass that starts at sample t: per chunk, places in `rows`, and where its runs start.

        A chunk is a random choice of short runs from the whole file, so class order on disk does no harm.
        """
        n, row_bytes = len(self.rows), 4 * len(self.centre)
        run, random = -(-RUN_BYTES // row_bytes), np.random.default_rng([self.seed, t])
        mix: Callable[[Array], Array] = random.permutation if self.shuffle else np.asarray
        chunks = []
        for starts in np.array_split(mix(np.arange(0, n, run)), min(-(-n // run), -(-n * row_bytes // CHUNK_BYTES))):
            places = (starts[:, None] + np.arange(min(run, n))).ravel()
            chunks.append((mix(places[places < n]), np.sort(starts)))
        return chunks

    def rounds(self, t: int) -> Iterator[Array]:
        """The same order, in the pieces after which iterates are averaged, with the next chunk read ahead."""
        chunks, n, X = self.chunks(t), len(self.rows), self.data.array
        size = min(max(n // 8, 24), max(480, min(n // 32, 2**24 // (X.shape[1] * self.n_problems))))
        for i, (places, _) in enumerate(chunks):
            for _, starts in chunks[i + (i > 0) : i + 2]:
                read_ahead(X, self.rows[starts], len(places) // len(chunks[i][1]))
            yield from (places[start : start + size] for start in range(0, len(places), size))


@dataclasses.dataclass
class Iterate:
    t: int
    alphas: Array  # (problems,)
    sums: Array  # (problems, width padded to 16): w_t (1 + alpha t)
    biases: Array
    weights: Array  # the model so far: the average of the iterates, or the last one under the paper's rule
    intercepts: Array
    objectives: Array

    @classmethod
    def zero(cls, alphas: Array, centre: Array) -> "Iterate":
        both = _native.for_dtype(centre.dtype).aligned_zeros(2 * len(alphas), -(-len(centre) // 16) * 16)
        sums, weights = both[: len(alphas)], both[len(alphas) :]
        return cls(0, alphas, sums, np.zeros(len(alphas)), weights, np.zeros(len(alphas)), np.zeros(len(alphas)))

    def split(self, groups: int) -> list["Iterate"]:
        if groups == 1:
            return [self]
        parts = (np.array_split(array, groups) for array in self._arrays())
        return [Iterate(self.t, *arrays) for arrays in zip(*parts, strict=True)]

    @classmethod
    def join(cls, states: list["Iterate"]) -> "Iterate":
        if len(states) == 1:
            return states[0]
        arrays = map(np.concatenate, zip(*(state._arrays() for state in states), strict=True))
        return cls(states[0].t, *arrays)

    def _arrays(self) -> list[Array]:
        return [value for value in vars(self).values() if isinstance(value, np.ndarray)]

    def on_raw_features(self, plan: Plan) -> tuple[Array, Array]:
        coef = self.weights[:, : len(plan.centre)] * plan.centre.dtype.type(plan.gain)
        return coef, self.intercepts - np.einsum("ij,j->i", coef, plan.centre, dtype=np.float64)


def run_epoch(plan: Plan, group: tuple[Iterate, Array]) -> Iterate:
    """One pass, given the state and the signed costs (rows, problems)."""
    (state, costs), dtype = group, plan.centre.dtype
    kernels, threads, losses = _native.for_dtype(dtype), thread_count(), np.zeros(len(state.alphas))
    block_size = 48 if plan.n_problems >= 48 else 24 if plan.n_problems >= 12 else 6
    for places in plan.rounds(state.t):
        X, rows = readable_rows(plan.data.array, plan.rows[places])
        targets = np.ascontiguousarray(costs[places], dtype)
        rule = plan.centre, plan.gain, state.alphas, 1.0 if plan.paper else 0.01
        kernels.pegasos_steps(X, rows, targets, *rule, state.t, block_size, state.sums, state.biases, losses, threads)
        state.t += len(places)
        extra = _AVERAGING_POWER * len(places)
        share = 1.0 if plan.paper else (len(places) + extra) / (state.t + extra)
        rates = 1 / (1 + state.alphas * state.t)
        kernels.blend_rows(state.weights, state.sums, rates, share, threads)
        state.intercepts += share * (state.biases - state.intercepts)
    squares = np.einsum("ij,ij->i", state.weights, state.weights)
    state.objectives = state.alphas / 2 * squares + losses / len(plan.rows)
    return state
