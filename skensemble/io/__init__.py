"""Saving models, and exporting them to ONNX and Treelite."""

from skensemble.io._files import load, save
from skensemble.io._onnx import to_onnx
from skensemble.io._skl2onnx import register_with_skl2onnx
from skensemble.io._treelite import encode, to_treelite

__all__ = ["encode", "load", "register_with_skl2onnx", "save", "to_onnx", "to_treelite"]
