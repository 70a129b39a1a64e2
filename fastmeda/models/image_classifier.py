"""A pipeline as a model."""

from sklearn.base import BaseEstimator

from fastmeda.formats.state import saved_as
from fastmeda.models.conversion import design_of
from fastmeda.models.model import Design, Model


@saved_as("image-classifier")
class ImageClassifier(Model):
    """Runs a pipeline of descriptor steps, an encoder and a classifier in bounded memory.

    Unlike the plain pipeline, it predicts in batches, spills large training sets to disk, and takes feature stores.
    """

    def __init__(self, pipeline: BaseEstimator, *, n_jobs: int | None = None) -> None:
        self.pipeline = pipeline
        self.n_jobs = n_jobs

    def design(self) -> Design:
        return design_of(self.pipeline)
