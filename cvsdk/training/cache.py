"""Features kept on disk, so that the next training looks only at new images."""

import hashlib
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from cvsdk.core.files import write_atomically
from cvsdk.core.image import Image
from cvsdk.training.graph import Array

FORMAT_VERSION = 1
"""Part of every key. Raise it when the same image and network would give other features."""
MAX_BYTES = 512 << 20
_CHECKSUM_BYTES = 4


class FeatureCache:
    """One file for each pair of a network and an image. Any of them may vanish or be damaged at any time."""

    def __init__(self, folder: Path, network: bytes, compute: Callable[[Image], Array]) -> None:
        self._folder = folder
        self._network = hashlib.sha256(bytes([FORMAT_VERSION]) + network)
        self._compute = compute
        self._written = 0

    def __call__(self, image: Image) -> Array:
        # Not by `image.digest`, which a copy that a cloud resized shares with its original.
        image, key = image.fetched(), self._network.copy()
        key.update(image.bytes)
        path = self._folder / key.hexdigest()
        with suppress(OSError):
            stored = path.read_bytes()
            if (data := stored[_CHECKSUM_BYTES:]) and stored.startswith(_checksum(data)):
                path.touch()
                return np.frombuffer(data, np.float32)
        features = self._compute(image)
        data = features.tobytes()
        self._written += len(data)
        with suppress(OSError):  # A full disk costs time, and no model.
            if self._written < MAX_BYTES:
                write_atomically(path, _checksum(data) + data, durable=False)
        return features

    def trim(self) -> None:
        """Keep to `MAX_BYTES`, by deleting what was used longest ago."""
        with suppress(OSError), os.scandir(self._folder) as entries:
            total = 0
            for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
                total += entry.stat().st_size
                if total > MAX_BYTES:
                    Path(entry).unlink(missing_ok=True)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
