"""Heads that rescale another head's scores, by what its held-out scores show."""

from collections.abc import Collection, Sequence

import numpy as np

from fastmeda._core.types import Array, Seed, Span
from fastmeda.formats.state import State, saved_as
from fastmeda.models.balancing import class_balance, concept_thresholds, equally_weighted, needs_balancing
from fastmeda.models.heads import ClassifierHead, Head, Inputs
from fastmeda.models.weighting import calibration
from fastmeda.tasks.base import ClassWeight, Folding, Task
from fastmeda.tasks.classes import ClassTask


class RescalingHead(Head):
    head: Head
    slopes_: Array
    offsets_: Array

    def saved_state(self) -> State:
        return {"slopes_": (None,), "offsets_": (len(self.slopes_),)}

    def leaves(self) -> list[ClassifierHead]:
        return self.head.leaves()

    def unwrapped(self) -> Head:
        return self.head.unwrapped()

    def check(self, n_problems: int, columns: Collection[Span]) -> None:
        if len(self.slopes_) != n_problems:
            raise ValueError("the calibration does not match the model's classes")
        self.head.check(n_problems, columns)

    def _rescaled(self, scores: Array) -> Array:
        return scores * self.slopes_ + self.offsets_

    def scores(self, inputs: Inputs) -> Array:
        return self._rescaled(self.head.scores(inputs))


@saved_as("calibrated-head")
class CalibratedHead(RescalingHead):
    """Its scores are log-odds."""

    def __init__(self, head: Head, cv: Folding = 5, random_state: Seed = 0) -> None:
        self.head = head
        self.cv = cv
        self.random_state = random_state

    def gives_probabilities(self) -> bool:
        return True

    def fit(self, inputs: Inputs, columns: Sequence[Span], task: Task, folds: Array | None = None) -> Array:
        folds = task.enough_folds(self.cv, self.random_state) if folds is None else folds
        held_out = self.head.fit(inputs, columns, task, folds)
        assert held_out is not None
        self.slopes_, self.offsets_ = calibration(held_out, task.held_out(folds))
        return self._rescaled(held_out)


@saved_as("deciding-head")
class DecidingHead(RescalingHead):
    """Its scores give rare classes an equal chance, and put each concept's best threshold at 0.

    balance:      False leaves the scores as they are
    class_weight: a dict says how much each class counts, where they should not count equally
    probability:  also fit the way from its scores to log-odds
    """

    def __init__(
        self,
        head: Head,
        *,
        balance: bool = True,
        class_weight: ClassWeight = None,
        probability: bool = False,
        cv: Folding = 5,
        random_state: Seed = 0,
    ) -> None:
        self.head = head
        self.balance = balance
        self.class_weight = class_weight
        self.probability = probability
        self.cv = cv
        self.random_state = random_state

    def saved_state(self) -> State:
        odds: State = {"odds_slopes_": self.slopes_.shape, "odds_offsets_": self.slopes_.shape}
        return super().saved_state() | (odds if self.probability else {})

    def gives_probabilities(self) -> bool:
        return self.probability

    def log_odds(self, scores: Array) -> Array:
        return scores * self.odds_slopes_ + self.odds_offsets_

    def _rule_out_weightless(self, task: Task, balanced: Array) -> None:
        """A class whose samples all have no weight gets a constant score, far below the others."""
        if task.n_problems > 1:
            weightless = ~(task.costs(self.class_weight) > 0).any(axis=0)
            self.slopes_[weightless], self.offsets_[weightless] = 0, balanced.min(initial=0) - 10

    def fit(self, inputs: Inputs, columns: Sequence[Span], task: Task, folds: Array | None = None) -> Array | None:
        self.slopes_, self.offsets_ = np.ones(task.n_problems), np.zeros(task.n_problems)
        balances = self.balance and needs_balancing(task, self.class_weight)
        if folds is None and not balances and not self.probability:
            return self.head.fit(inputs, columns, task)
        folds = task.enough_folds(self.cv, self.random_state) if folds is None else folds
        held_out, held = self.head.fit(inputs, columns, task, folds), task.held_out(folds)
        assert held_out is not None
        if balances and isinstance(held, ClassTask):
            held = equally_weighted(held, self.class_weight)
            self.slopes_, self.offsets_ = class_balance(held_out, held)
            self._rule_out_weightless(task, self._rescaled(held_out))
        elif balances:
            self.offsets_ = -concept_thresholds(held_out, held, task.examples().sum(axis=0) > 0, self.class_weight)
        if self.probability:
            self.odds_slopes_, self.odds_offsets_ = calibration(self._rescaled(held_out), held)
            if not task.multilabel:  # so that the likelier of two classes is the one that is predicted
                self.odds_offsets_[:] = 0
        return self._rescaled(held_out)
