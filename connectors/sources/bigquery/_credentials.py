"""The source's Google credentials."""

import json
from pathlib import Path

from google.auth.credentials import Credentials
from google.oauth2 import service_account

from connectors.contract import SettingError
from gateway_client.config import read_text


def from_key_file(path: Path) -> Credentials:
    try:
        key = json.loads(read_text(path))
        credentials: Credentials = service_account.Credentials.from_service_account_info(key)  # type: ignore[no-untyped-call]
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="key_file") from None
    except Exception:  # Don't quote the error, which might contain the key.
        raise SettingError(
            f"{path} is not a service account's key",
            "Create a JSON key for the account, and save it there unchanged.",
            key="key_file",
        ) from None
    return credentials
