"""Reads `notify.urls_file`. A URL holds a secret, so a recipient is named by its line and its service."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from apprise import Apprise, AppriseAsset

from gateway_client.config import SettingError, read_text

MOST_URLS = 32
_COMMENT = re.compile(r"(^|\s+)#.*")


class Recipient(NamedTuple):
    label: str
    service: Any


def recipients_in(file: Path, *, skip_wrong: bool = False) -> list[Recipient]:
    """Parses the file of URLs. Raises `SettingError`, but with `skip_wrong` not for a bad line."""
    try:
        lines = [*enumerate(map(str.strip, read_text(file).splitlines()), 1)]
    except SettingError as error:
        raise SettingError(error.cause, error.remedy, key="urls_file") from None
    recipients = []
    for number, line in lines:
        if not (url := _COMMENT.sub("", line)):
            continue
        is_one_url = url.isprintable() and len(url.split()) == 1
        if not (service := is_one_url and Apprise.instantiate(url, AppriseAsset(app_id="Doorstep"))):
            if skip_wrong:
                continue
            remedy = (
                "Write one URL a line, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS or jsons://HOST/PATH."
            )
            raise SettingError(
                f"line {number} of {file} is no URL that Apprise knows", remedy, key="urls_file"
            )
        recipients.append(Recipient(f"line {number} ({service.service_name})", service))
    if not 0 < len(recipients) <= MOST_URLS:
        cause = f"{file} has {len(recipients) or 'no'} URLs"
        raise SettingError(cause, f"Put from 1 to {MOST_URLS} in it, one a line.", key="urls_file")
    return recipients
