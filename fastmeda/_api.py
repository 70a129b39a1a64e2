"""The public names. Importing them also registers every step with the model file."""

from fastmeda import kernels, metrics, reference
from fastmeda._core.settings import configure
from fastmeda.descriptors.base import DescriptorStep, Extractor
from fastmeda.descriptors.dense_color import DenseColor
from fastmeda.descriptors.dense_sift import DenseSIFT
from fastmeda.descriptors.keypoints import KeypointSIFT
from fastmeda.descriptors.network_patches import NetworkPatches, SelectLayer
from fastmeda.descriptors.packed import PackedDescriptors
from fastmeda.descriptors.pca_sift import PCASIFT
from fastmeda.descriptors.position import AppendPosition
from fastmeda.descriptors.projection import DescriptorPCA
from fastmeda.descriptors.sequence import DescriptorSequence
from fastmeda.descriptors.sets import Descriptors
from fastmeda.descriptors.units import DescriptorScaler
from fastmeda.encoders.base import Encoder
from fastmeda.encoders.bow import BoWEncoder
from fastmeda.encoders.fisher import FisherEncoder
from fastmeda.encoders.gaussian import GaussianEncoder
from fastmeda.encoders.meda import MEDAEncoder
from fastmeda.encoders.summary import SummaryEncoder
from fastmeda.encoders.union import EncoderUnion
from fastmeda.encoders.vlad import VLADEncoder
from fastmeda.formats.model_file import load, save
from fastmeda.formats.state import saved_as
from fastmeda.io.datasets import Dataset, read_dataset
from fastmeda.io.images import UnreadableFileError, read_image
from fastmeda.io.video import read_shots
from fastmeda.models.comparison import compare, summarize
from fastmeda.models.fusion import LateFusion
from fastmeda.models.image_classifier import ImageClassifier
from fastmeda.models.methods import METHODS, make_method
from fastmeda.models.multi_meda import MultiMEDAClassifier
from fastmeda.models.splits import random_splits
from fastmeda.models.storing import write_store
from fastmeda.stores.store import FeatureStore
from fastmeda.svm.auto import AutoSVC
from fastmeda.svm.kernel_svc import KernelSVC
from fastmeda.svm.pegasos import PegasosSVC

__all__ = [
    "AppendPosition",
    "AutoSVC",
    "BoWEncoder",
    "Dataset",
    "DenseColor",
    "DenseSIFT",
    "DescriptorPCA",
    "DescriptorScaler",
    "DescriptorSequence",
    "DescriptorStep",
    "Descriptors",
    "Encoder",
    "EncoderUnion",
    "Extractor",
    "FeatureStore",
    "FisherEncoder",
    "GaussianEncoder",
    "ImageClassifier",
    "KernelSVC",
    "KeypointSIFT",
    "LateFusion",
    "MEDAEncoder",
    "METHODS",
    "MultiMEDAClassifier",
    "NetworkPatches",
    "PCASIFT",
    "PackedDescriptors",
    "PegasosSVC",
    "SelectLayer",
    "SummaryEncoder",
    "UnreadableFileError",
    "VLADEncoder",
    "compare",
    "configure",
    "kernels",
    "load",
    "make_method",
    "metrics",
    "random_splits",
    "read_dataset",
    "read_image",
    "read_shots",
    "reference",
    "save",
    "saved_as",
    "summarize",
    "write_store",
]
