"""Draw the README's chart from a saved `make bench` run.

python -m bench.chart RUN.json docs/speed.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

BARS = {
    ("dense_sift", "vlfeat"): "Dense SIFT (VLFeat)",
    ("meda_uint8", "calcHist"): "MEDA histograms (OpenCV)",
    ("gaussian", "cov_eigh"): "Gaussian signature (NumPy)",
    ("words[uint8-2]", "faiss"): "Word assignment (faiss)",
    ("fisher", "skimage"): "Fisher vector (scikit-image)",
    ("vlad", "numpy"): "VLAD (NumPy)",
    ("chi2", "sklearn"): "χ² kernel (scikit-learn)",
    ("kernel_svm", "sklearn"): "Kernel SVM (scikit-learn)",
    ("pegasos", "sklearn"): "Pegasos (scikit-learn)",
    ("experiment", "vlfeat_numpy"): "Caltech-101, files to accuracy\n(VLFeat, NumPy, scikit-learn)",
}

cases = [case for case in json.loads(Path(sys.argv[1]).read_text())["benchmarks"] if "targets" in case["fullname"]]
ratios = {(row["case"], row["peer"]): row["ratio"] for case in cases for row in case["extra_info"]["races"]}
plt.rcParams["svg.fonttype"] = "none"
figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
axes.bar_label(axes.barh(list(BARS.values()), [ratios[key] for key in BARS], color="#1f62b3"), fmt="%.1f×", padding=3)
axes.set_xlabel("Times as fast as the peer in brackets, on the same cores")
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2])
