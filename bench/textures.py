"""Methods on textures and surfaces with ten training images a class.

    python -m bench.textures [METHOD...]

The classes are surfaces in photographs that scikit-image ships. Images are turned, scaled and relit crops;
training crops come from one half of each region and test crops from the other.
"""

import sys

import cv2
import numpy as np
from skimage import data

import fastmeda as fm

SIDE = 64
REGIONS = {
    "brick": data.brick(),
    "grass": data.grass(),
    "gravel": data.gravel(),
    "moon": data.moon(),
    "paper": data.page(),
    "handwriting": data.text(),
    "fur": data.chelsea()[..., 1],
    "tissue": data.immunohistochemistry()[..., 1],
    "lawn": data.camera()[340:],
    "coins": data.coins(),
}


def crop(half, random):
    centre = [random.uniform(0.75 * SIDE, side - 0.75 * SIDE) for side in half.shape[::-1]]
    matrix = cv2.getRotationMatrix2D(centre, random.uniform(-30, 30), random.uniform(0.8, 1.4))
    matrix[:, 2] += SIDE / 2 - np.array(centre)
    pixels = cv2.warpAffine(half, matrix, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT) * random.uniform(0.6, 1.1)
    return (pixels + random.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def sample(which, count, random):
    halves = [np.ascontiguousarray(np.array_split(region, 2, axis=1)[which]) for region in REGIONS.values()]
    return [crop(half, random) for half in halves for _ in range(count)], np.repeat(list(REGIONS), count)


for method in sys.argv[1:] or fm.METHODS:
    runs = [
        (sample(run % 2, 10, random), sample(1 - run % 2, 30, random))
        for run, random in enumerate(np.random.default_rng(0).spawn(4))
    ]
    print(f"{method:12}{100 * np.mean([fm.make_method(method).fit(*train).score(*test) for train, test in runs]):.1f}")
