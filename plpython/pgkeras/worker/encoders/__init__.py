"""Pretrained encoders of texts and of images, which ONNX Runtime runs."""
