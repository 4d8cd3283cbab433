"""What an Azure profile may say."""

import re
from collections.abc import Mapping
from typing import ClassVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, SecretStr, field_validator

from cvsdk.core.terms import Task
from cvsdk.providers.settings import Settings, header_secret, private_endpoint

_RESOURCE_ID = re.compile(r"/subscriptions/[^/]+/resourceGroups/[^/]+/providers/[^/]+/accounts/[^/]+", re.IGNORECASE)


class Published(BaseModel):
    """A published model. A prediction key cannot look any of this up."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: UUID
    publish_name: str
    task: Task


class AzureSettings(Settings):
    training_endpoint: str | None = None
    training_key: SecretStr | None = None
    prediction_endpoint: str | None = None
    prediction_key: SecretStr | None = None
    prediction_resource_id: str | None = None
    projects: Mapping[str, Published] = {}

    # The names in Microsoft's quickstarts.
    variables: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "training_endpoint": ("VISION_TRAINING_ENDPOINT",),
        "training_key": ("VISION_TRAINING_KEY",),
        "prediction_endpoint": ("VISION_PREDICTION_ENDPOINT",),
        "prediction_key": ("VISION_PREDICTION_KEY",),
        "prediction_resource_id": ("VISION_PREDICTION_RESOURCE_ID",),
    }

    @field_validator("training_endpoint", "prediction_endpoint")
    @classmethod
    def _keeps_the_key_private(cls, endpoint: str) -> str:
        return private_endpoint(endpoint, "it must look like https://NAME.cognitiveservices.azure.com, with no path")

    @field_validator("training_key", "prediction_key")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr) -> SecretStr:
        return header_secret(key, "a key is one word of ASCII characters: copy it again from Keys and Endpoint")

    @field_validator("prediction_resource_id")
    @classmethod
    def _is_whole(cls, resource_id: str) -> str:
        if not _RESOURCE_ID.fullmatch(resource_id):
            raise ValueError(
                "it must be the whole Resource ID from the prediction resource's Properties page: "
                "/subscriptions/.../resourceGroups/.../providers/Microsoft.CognitiveServices/accounts/NAME"
            )
        return resource_id

    def for_emulator(self, url: str, emulator_key: str) -> "AzureSettings":
        """These settings with every address and credential replaced."""
        key = SecretStr(emulator_key)
        group = f"/subscriptions/{UUID(int=0)}/resourceGroups/cvsdk"
        return self.model_copy(
            update={
                "training_endpoint": url,
                "training_key": key,
                "prediction_endpoint": url,
                "prediction_key": key,
                "prediction_resource_id": f"{group}/providers/Microsoft.CognitiveServices/accounts/emulator",
            }
        )
