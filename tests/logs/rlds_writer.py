"""RLDS as TensorFlow Datasets lays it out. The protobuf library encodes it, and nothing uses groundmem."""

import json
import struct

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

from tests.logs.writers import packed

# tensorflow/core/example/{example,feature}.proto. A map is a list of entries on the wire.
_PROTO = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "floats" number: 2 type_name: "Floats" } field { name: "ints" number: 3 type_name: "Ints" } }
message_type { name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
Example = message_factory.GetMessages([text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto())])[
    "Example"
]


def example(lists):
    entries = []
    for key, values in lists.items():
        if isinstance(values, np.ndarray):
            kind = "floats" if values.dtype.kind == "f" else "ints"
            entries.append({"key": key, "value": {kind: {"value": (values + 0).ravel().tolist()}}})
        else:
            entries.append({"key": key, "value": {"bytes": {"value": values}}})
    return Example(features={"feature": entries}).SerializeToString()


def record(data):
    def checksum(part):
        crc = google_crc32c.value(part)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def steps(r, suffix=".png"):
    """A recording under LIBERO's keys, mirrored as that dataset's images are."""
    rows = np.arange(len(r))
    return {
        "steps/is_first": rows == 0,
        "steps/reward": (rows == len(r) - 1) * 1.0,
        "steps/language_instruction": [r.instruction.encode()] * len(r),
        "steps/observation/state": np.column_stack([r.hand, 0 * r.hand, r.width / 2, -r.width / 2]),
        "steps/observation/image": [packed(image[:, ::-1], suffix).tobytes() for image in r.front],
        "steps/observation/wrist_image": [packed(image[:, ::-1], suffix).tobytes() for image in r.wrist],
        "steps/action": np.column_stack([np.zeros((len(r), 6)), -r.command]),
    }


def dataset(path, episodes, per_shard=2, tensors=None):
    """`episodes` are lists by name, as `steps` gives them. `tensors` describes steps for features.json."""
    path.mkdir(parents=True)
    shards = [episodes[first : first + per_shard] for first in range(0, len(episodes), per_shard)]
    for number, shard in enumerate(shards):
        name = f"set-train.tfrecord-{number:05}-of-{len(shards):05}"
        (path / name).write_bytes(b"".join(record(example(lists)) for lists in shard))
    splits = [{"name": "train", "shardLengths": [str(len(shard)) for shard in shards]}]
    (path / "dataset_info.json").write_text(json.dumps({"name": "set", "splits": splits}))
    step = {"featuresDict": {"features": tensors or {}}}
    features = {"featuresDict": {"features": {"steps": {"sequence": {"feature": step}}}}}
    (path / "features.json").write_text(json.dumps(features))
    return path


def rlds(path, *recordings):
    return dataset(path, [steps(recording) for recording in recordings])
