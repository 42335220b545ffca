"""The bytes of a saved file: a version, a JSON document, its arrays and a checksum."""

import hashlib
import json
import math
import os
import re
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast.io.atomic import replacing

VERSION = 1
_FIRST_LINE = re.compile(rb"HDFAST ([0-9]{1,9})\n")
_TYPES = frozenset(["|u1", "<u2", "<i8", "<f8"])
_CHECKSUM_BYTES = 32


def write_document(document: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Any NumPy array in it is stored after the JSON."""
    arrays: list[Any] = []
    size = 0

    def set_aside(array: AnyArray) -> dict[str, Any]:
        nonlocal size
        arrays.append(np.ascontiguousarray(array).reshape(-1))
        first, size = size, size + array.nbytes
        return {"array": array.dtype.str, "shape": array.shape, "offset": first}

    text = json.dumps(document, default=set_aside, allow_nan=False, separators=(",", ":"))
    checksum = hashlib.sha256()
    with replacing(path) as file:
        for part in [f"HDFAST {VERSION}\n{text}\n".encode(), *arrays]:
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read_document(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        first = file.readline(20)
        if not (match := _FIRST_LINE.fullmatch(first)):
            raise ValueError("it is not a file that hdfast saved")
        if (version := int(match[1])) > VERSION:
            raise ValueError(
                f"it has format version {version}, and this hdfast reads up to version {VERSION}. "
                "It is newer, so upgrade hdfast"
            )
        text, rest = file.readline(), memoryview(file.read())
    arrays, checksum = rest[:-_CHECKSUM_BYTES], hashlib.sha256(first + text)
    checksum.update(arrays)
    if checksum.digest() != rest[-_CHECKSUM_BYTES:]:
        raise ValueError("it is truncated or altered: its checksum does not match")

    def put_back(entry: dict[str, Any]) -> Any:
        if "array" not in entry:
            return entry
        kind, shape = entry["array"], entry["shape"]
        if kind not in _TYPES or min(shape, default=0) < 0:
            raise ValueError(f"it has an array of type {kind!r} and shape {shape!r}")
        return np.frombuffer(arrays, kind, math.prod(shape), entry["offset"]).reshape(shape).copy()

    return json.loads(text, object_hook=put_back)
