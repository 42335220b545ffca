from typing import Any

from hdfast._native.arrays import AnyArray

def encode_texts(chunks: list[Any], wide: bool) -> tuple[AnyArray, list[bytes]] | None: ...
