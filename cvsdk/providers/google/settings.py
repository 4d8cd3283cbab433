"""What a Google profile may say."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field, SecretStr, field_validator

from cvsdk.core.terms import Task
from cvsdk.providers.settings import Settings, header_secret, private_endpoint


class SignInSettings(Settings):
    """What Vertex AI and Cloud Vision share."""

    credentials_file: Annotated[str | None, Field(repr=False)] = None
    access_token: SecretStr | None = None
    api_endpoint: str | None = None

    @field_validator("access_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        return header_secret(token, "a token is one word, as `gcloud auth print-access-token` prints it")

    @field_validator("api_endpoint", "storage_endpoint", check_fields=False)
    @classmethod
    def _keeps_the_token_private(cls, endpoint: str) -> str:
        return private_endpoint(endpoint, "give https://HOST, with no path. Plain http is for 127.0.0.1 only")


class GoogleSettings(SignInSettings):
    project: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.:-]*$", coerce_numbers_to_str=True)] | None = None
    location: str = "us-central1"
    bucket: str | None = None
    storage_endpoint: str | None = None
    prediction_endpoint: Annotated[str, Field(pattern=r"^[a-z0-9-]+$", coerce_numbers_to_str=True)] | None = None
    task: Task | None = None

    variables: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "project": ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUD_ML_PROJECT_ID"),
        "location": ("GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_REGION", "CLOUD_ML_REGION"),
    }

    @field_validator("location")
    @classmethod
    def _is_a_region(cls, location: str) -> str:
        if not re.fullmatch(r"[a-z]+-[a-z]+[0-9]+", location):
            raise ValueError("AutoML runs in a region, such as us-central1. Set it here or in GOOGLE_CLOUD_LOCATION")
        return location

    @field_validator("bucket")
    @classmethod
    def _is_a_bucket(cls, bucket: str) -> str:
        if not (match := re.fullmatch(r"(?:gs://)?([a-z0-9][a-z0-9._-]+[a-z0-9])/?", bucket)):
            raise ValueError("give the bucket's name alone, with no folder")
        return match[1]
