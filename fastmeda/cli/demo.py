"""`demo`."""

import time

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from fastmeda import _api as fm
from fastmeda.metrics import mean_class_accuracy
from fastmeda.models.methods import DEFAULT_METHOD


def demo(method: str | None, settings: dict[str, object]) -> None:
    digits = load_digits()
    # The scans are 8x8, smaller than any SIFT patch.
    scans = (np.pad(scan / 16, 1).astype(np.float32) for scan in digits.images)
    images = [np.asarray(Image.fromarray(scan).resize((60, 60), Image.Resampling.BICUBIC)) for scan in scans]
    half, model = len(images) // 2, fm.make_method(method or DEFAULT_METHOD).set_params(**settings)
    print(f"Method {method or DEFAULT_METHOD}, on the UCI handwritten digits (Alpaydin and Kaynak) from scikit-learn")
    start = time.perf_counter()
    model.fit(images[:half], digits.target[:half])
    trained = time.perf_counter()
    accuracy = mean_class_accuracy(digits.target[half:], model.predict(images[half:]))
    print(f"Trained on {half} images in {trained - start:.1f} s")
    print(f"Tested on {len(images) - half} others in {time.perf_counter() - trained:.1f} s")
    print(f"Mean per-class accuracy: {accuracy:.1%}")
