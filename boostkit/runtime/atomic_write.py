"""Atomic file replacement."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to a temporary file and rename it to `path`.

    Like a plain write, this follows symbolic links and preserves an existing file's permissions.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a regular file, got {path}")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: directory {target.parent} does not exist")
    temporary_path = target.with_name(f".boostkit-{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
