"""NumPy oracles that read like the equations. They are slow, work in float64, and use nothing else of fastmeda."""

from fastmeda.reference.descriptors import dense_color, dense_sift, pca, root_sift
from fastmeda.reference.encoders import bag_of_words, fisher_vector, gaussian_signature, meda, pyramid_cells, vlad
from fastmeda.reference.kernels import (
    additive_chi2_kernel,
    chi2_kernel,
    intersection_kernel,
    joint_histogram,
    multi_meda_kernel,
)
from fastmeda.reference.network import dinov2
from fastmeda.reference.svm import averaged_pegasos, dual_objective, pegasos, svm_dual

__all__ = [
    "additive_chi2_kernel",
    "averaged_pegasos",
    "bag_of_words",
    "chi2_kernel",
    "dense_color",
    "dense_sift",
    "dinov2",
    "dual_objective",
    "fisher_vector",
    "gaussian_signature",
    "intersection_kernel",
    "joint_histogram",
    "meda",
    "multi_meda_kernel",
    "pca",
    "pegasos",
    "pyramid_cells",
    "root_sift",
    "svm_dual",
    "vlad",
]
