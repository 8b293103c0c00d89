"""Read and write a saved model's bytes, through a path or a file object."""

import json
import os
from pathlib import Path
from typing import IO, Any

from boostkit.runtime.atomic_write import write_atomically

type PathOrFile = str | os.PathLike[str] | IO[Any]


def write_document(destination: PathOrFile, data: bytes) -> None:
    """Write the UTF-8 JSON `data`. A file object stays open."""
    if isinstance(destination, str | os.PathLike):
        return write_atomically(Path(destination), data)
    _require_method(destination, "write")
    try:
        # Wrappers, such as those of `tempfile`, do not show by their type whether they take text.
        destination.write(b"")
    except TypeError:
        # ASCII is valid JSON in every encoding that the file may have.
        destination.write(json.dumps(json.loads(data), separators=(",", ":")) + "\n")
    else:
        destination.write(data)


def read_document(source: PathOrFile) -> bytes:
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes()
    _require_method(source, "read")
    data = source.read()
    return data.encode() if isinstance(data, str) else data


def _require_method(file: object, method: str) -> None:
    if not hasattr(file, method):
        raise TypeError(
            f"path must be a path or a file object with {method}(), got {type(file).__name__}"
        )
