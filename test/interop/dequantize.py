"""Saves each tensor of a GGUF file as raw f32, with the values that the gguf package gives it."""

import sys
from pathlib import Path

import gguf

path = Path(sys.argv[1])
for tensor in gguf.GGUFReader(path).tensors:
    gguf.dequantize(tensor.data, tensor.tensor_type).tofile(path.with_name(tensor.name))
