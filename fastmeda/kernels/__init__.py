"""Gram matrices of histograms.

Each function takes X (n, d) and Y (m, d), and returns (n, m): float32 if both inputs fit in it, else float64.
Leaving Y out, or passing X itself, halves the work. `out` may be a memory map; it is written in stripes.
"""

from fastmeda.kernels.histogram import additive_chi2_kernel, chi2_kernel, intersection_kernel
from fastmeda.kernels.multi_meda import multi_meda_kernel

__all__ = ["additive_chi2_kernel", "chi2_kernel", "intersection_kernel", "multi_meda_kernel"]
