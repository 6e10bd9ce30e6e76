"""Rewords remedies, which are written for a config in an editor, to suit a form."""

import os
import re
import tempfile

from gateway_client.config import SettingError

SCRATCH_PREFIX = "doorstep-form-"
"""Starts the name of the temporary folder that holds a typed secret while it is tested."""

_SCRATCH = re.escape(os.path.join(tempfile.gettempdir(), SCRATCH_PREFIX)) + r"\w+/"
_SECRETS_FILE = re.compile(
    r"(?<![\w/.-])([\w.-]*(?:token|password|passcode|passphrase|secret|access_key|connection|proxy))_file\b"
)


def with_fields(text: str) -> str:
    """Replaces `token_file` with `token`, and so on: a form has one field for a secret and its file."""
    return _SECRETS_FILE.sub(r"\1", text)


def of_unsaved(text: str) -> str:
    """Removes mentions of temporary files and of a daemon, which unsaved settings do not have."""
    text = re.sub(rf" \({_SCRATCH}[\w.-]+\)|, and start the daemon again", "", text)
    return with_fields(re.sub(_SCRATCH, "", text))


def beside_field(mistake: SettingError, name: str) -> str:
    remedy = re.sub(rf"Add it\.|Set it, or {re.escape(name)}_file\.", "Fill it in.", mistake.remedy)
    remedy = re.sub(r"Set it, or (\w+)\.", r"Fill it in, or \1.", remedy)
    remedy = re.sub(r'Set name = (".*") at the top of the config', r"Name it \1", remedy)
    return of_unsaved(f"{mistake.cause}. {remedy}")
