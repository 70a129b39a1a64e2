"""Pretrained networks: finding their weights, building their graphs, and running them on ONNX Runtime."""
