"""Pretrained weights: downloaded once, or read from a folder, and checked either way."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from cvsdk.core.errors import TrainingError
from cvsdk.training.graph import Array

FOLDER_VARIABLE = "CVSDK_WEIGHTS"


@dataclass(frozen=True)
class Weights:
    """One file of a model on the Hugging Face hub."""

    repository: str
    revision: str
    sha256: str
    file: str = "model.safetensors"

    def load(self) -> dict[str, Array]:
        return safetensors.numpy.load(self.read())

    def read(self) -> bytes:
        """From the user's folder, or else from the hub's cache, downloaded if need be."""
        folder = os.environ.get(FOLDER_VARIABLE)
        paths = self._candidates(Path(folder).expanduser()) if folder else [self.cached() or self._download()]
        for path in paths:
            try:
                data = path.read_bytes()
            except OSError as error:
                raise TrainingError(f"Cannot read the weights at {path}: {error.strerror}. {self._advice}") from error
            if hashlib.sha256(data).hexdigest() == self.sha256:
                return data
        found = f"No file in {folder} is right" if folder else f"{paths[0].resolve()} is damaged, so delete it"
        raise TrainingError(
            f"Cannot read the weights {self.repository}, whose SHA-256 is {self.sha256}. {found}. {self._advice}"
        )

    def _candidates(self, folder: Path) -> list[Path]:
        """Every model's file has the same name on the hub, so in one folder they are told apart by their content."""
        return sorted(folder.glob(f"*{Path(self.file).suffix}"))

    def cached(self) -> Path | None:
        """The file in the hub's cache. Looking needs no network."""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub.constants import HF_HUB_CACHE

        # The cache's documented layout. Importing the hub's own look-up would be a quarter of a retraining.
        folder = "--".join(["models", *self.repository.split("/")])
        path = Path(HF_HUB_CACHE, folder, "snapshots", self.revision, self.file)
        return path if path.is_file() else None

    def _download(self) -> Path:
        import huggingface_hub

        try:
            # The download retries for about half a minute, so first see whether the hub answers at all.
            url = huggingface_hub.hf_hub_url(self.repository, self.file, revision=self.revision)
            huggingface_hub.get_hf_file_metadata(url, token=False)
            return Path(
                huggingface_hub.hf_hub_download(self.repository, self.file, revision=self.revision, token=False)
            )
        except Exception as error:  # Its errors share no base class, and depend on its HTTP library.
            raise TrainingError(
                f"Cannot download the pretrained weights {self.repository} ({type(error).__name__}). "
                f"Connect to the internet once and try again. {self._advice}"
            ) from error

    @property
    def _advice(self) -> str:
        return (
            f"To supply the weights yourself, save https://huggingface.co/{self.repository}/resolve/{self.revision}/"
            f"{self.file} in a folder, beside any others, and set {FOLDER_VARIABLE} to that folder. "
            "The 'tiny' preset needs no weights."
        )
