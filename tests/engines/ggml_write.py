"""Writes GGUF and GGML files from numpy arrays."""

import struct

import numpy as np

Q8_0 = np.dtype([("scale", "<f2"), ("weights", "i1", 32)])
_TENSOR_TYPES = {np.dtype("<f4"): 0, np.dtype("<f2"): 1, Q8_0: 8}
_VALUE_TYPES = {int: (4, "I"), float: (6, "f"), bool: (7, "?"), str: (8, None), bytes: (8, None)}
#: What a `.bin` file's header calls each precision.
FILE_TYPES = {"f32": 0, "f16": 1, "q8_0": 7}


def stored(array, precision):
    """Vectors stay in float32, as ggml needs."""
    if array.ndim == 1 or precision == "f32":
        return array.astype("<f4")
    if precision == "f16":
        return array.astype("<f2")
    blocks = array.reshape(len(array), -1, 32)
    scales = np.abs(blocks).max(axis=-1, keepdims=True) / 127
    packed = np.empty(blocks.shape[:2], Q8_0)
    packed["scale"], packed["weights"] = scales[..., 0], np.round(blocks / np.maximum(scales, 1e-30))
    return packed


def _shape(array):
    *outer, inner = array.shape
    return (inner * 32 if array.dtype == Q8_0 else inner, *reversed(outer))


def _pad(file):
    file.write(bytes(-file.tell() % 32))


def write_gguf(path, fields, tensors, version=3):
    size = "I" if version == 1 else "Q"

    def encoded(value, code):
        if code:
            return struct.pack(f"<{code}", value)
        data = value.encode() if isinstance(value, str) else value
        return encoded(len(data), size) + data

    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack(f"<I2{size}", version, len(tensors), len(fields)))
        for key, value in fields.items():
            file.write(encoded(key, None))
            if isinstance(value, list):
                type_, code = (5, "i") if type(value[0]) is int else _VALUE_TYPES[type(value[0])]
                file.write(struct.pack(f"<II{size}", 9, type_, len(value)))
                file.writelines(encoded(item, code) for item in value)
            else:
                type_, code = _VALUE_TYPES[type(value)]
                file.write(encoded(type_, "I") + encoded(value, code))
        offset = 0
        for name, array in tensors.items():
            layout = f"<I{array.ndim}{size}IQ"
            file.write(encoded(name, None))
            file.write(struct.pack(layout, array.ndim, *_shape(array), _TENSOR_TYPES[array.dtype], offset))
            offset += array.nbytes + -array.nbytes % 32
        for array in tensors.values():
            _pad(file)
            file.write(array.tobytes())
    return path


def write_bin(path, magic, numbers, tokens, tensors, scores=None, after_tokens=b""):
    """`numbers` is everything between the magic number and the tokens."""
    with path.open("wb") as file:
        file.write(magic[::-1] + struct.pack(f"<{len(numbers)}I", *numbers))
        for id, token in enumerate(tokens):
            file.write(struct.pack("<I", len(token)) + token)
            file.write(struct.pack("<f", scores[id]) if scores else b"")
        file.write(after_tokens)
        for name, array in tensors.items():
            numbers = (array.ndim, len(name), _TENSOR_TYPES[array.dtype], *_shape(array))
            file.write(struct.pack(f"<{len(numbers)}I", *numbers) + name.encode())
            if magic in (b"ggjt", b"ggcc"):
                _pad(file)
            file.write(array.tobytes())
    return path


def byte_characters():
    """The printable character by which GPT-2's tokenizer files spell each byte."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    return {byte: chr(byte) for byte in printable} | {byte: chr(256 + n) for n, byte in enumerate(others)}
