"""TensorRT engines, as the inspector and the logs describe them."""
