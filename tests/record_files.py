"""Writing the .pb record files of ONNX Runtime's trainer."""

import struct

import numpy as np
import onnx


def sized(content):
    return struct.pack("<I", len(content)) + content


def feature(name, values, typed=False):
    """A TensorProto that holds its elements as raw_data, or in the list for their type."""
    array = np.asarray(values)
    if not typed:
        return onnx.numpy_helper.from_array(array, name).SerializeToString()
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor(
        name, element_type, array.shape, array.ravel()
    ).SerializeToString()


def sample(*features):
    return sized(b"".join(map(sized, features)))


def save_records(path, arrays, typed=False):
    """Writes a sample for each row of the named arrays, each with its features in another order."""
    samples = []
    for index, rows in enumerate(zip(*arrays.values(), strict=True)):
        features = [feature(name, row, typed) for name, row in zip(arrays, rows, strict=True)]
        first = index % len(features)
        samples.append(sample(*features[first:], *features[:first]))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(samples))
