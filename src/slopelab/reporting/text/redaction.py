"""Removal of credentials from printed text."""

import os
import re

SECRET_VARIABLES = (
    "KAGGLE_KEY",
    "KAGGLE_API_TOKEN",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)


def strip_credentials(uri: str) -> str:
    """Remove the user name and password from `uri`."""
    return re.sub(r"(?<=://)\S*@", "", uri)


def redact_secrets(text: str) -> str:
    """Remove URI credentials, and mask secret query parameters and `SECRET_VARIABLES`' values."""
    secrets = [os.environ.get(name) for name in SECRET_VARIABLES]
    # Libraries quote fragments of a URI that they cannot parse, so mask the password anywhere.
    if match := re.search(r"://[^:]*:(.+)@", os.environ.get("MLFLOW_TRACKING_URI", "")):
        secrets.insert(0, match[1])
    text = strip_credentials(text)
    for secret in secrets:
        if secret:
            text = text.replace(secret, "***")
    return re.sub(r"(?i)(?<=[?&])(password|token|key)=[^&\s]+", r"\1=***", text)
