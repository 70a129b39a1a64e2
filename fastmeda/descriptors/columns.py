"""Steps that are fitted on descriptor sets remember their columns' names."""

from fastmeda.descriptors.sampling import Sample
from fastmeda.descriptors.sets import Descriptors, Item, as_descriptors
from fastmeda.formats.state import Estimator, State


class NamedColumns(Estimator):
    """Keeps `column_names_` if the training sets were data frames, and reads later ones in that order."""

    def saved_state(self) -> State:
        return {"column_names_": tuple} if hasattr(self, "column_names_") else {}

    def _start_fit(self, sample: Sample) -> None:
        self._forget_fit()
        if names := next((found.columns for found in sample if found.columns), None):
            self.column_names_ = names

    def _read(self, item: Item, width: int | None = None) -> Descriptors:
        return as_descriptors(item, width, getattr(self, "column_names_", None))
