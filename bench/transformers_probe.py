"""What someone would write without fastmeda: DINOv2 through transformers, and a linear probe.

    python bench/transformers_probe.py TRAIN TEST float32|bfloat16

It prints the mean per-class accuracy as JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from transformers import AutoModel

BATCH, SIDE = 8, 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def tokens(network, pictures):
    """(images, tokens, width), from uint8 RGB arrays."""
    pixels = torch.from_numpy((np.array(pictures, np.float32) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
    with torch.inference_mode():
        return network(pixel_values=pixels.to(network.dtype)).last_hidden_state.float().numpy()


def features_and_labels(network, folder):
    paths, features = sorted(Path(folder).glob("*/*")), []
    for start in range(0, len(paths), BATCH):
        opened = (Image.open(path).convert("RGB") for path in paths[start : start + BATCH])
        found = tokens(network, [picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC) for picture in opened])
        features.append(np.hstack([found[:, 0], found[:, 1:].mean(axis=1)]))
    return np.vstack(features), [path.parent.name for path in paths]


def main(train, test, precision):
    network = AutoModel.from_pretrained("facebook/dinov2-small").to(getattr(torch, precision))
    probe = LogisticRegression(max_iter=1000).fit(*features_and_labels(network, train))
    features, labels = features_and_labels(network, test)
    print(json.dumps({"mean_class_accuracy": balanced_accuracy_score(labels, probe.predict(features))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
