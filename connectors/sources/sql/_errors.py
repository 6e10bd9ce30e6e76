"""DuckDB's errors, cut down to what an operator needs."""

import re
from collections.abc import Sequence

from connectors.contract import PermanentError


class QueryError(PermanentError):
    """The query will keep failing until it, its files or the setup is fixed."""


def brief(error: Exception, secrets: Sequence[str] = ()) -> str:
    """One line, without the excerpt of the rewritten query or the list of the reader's options."""
    text = str(error)
    for secret in secrets:
        text = text.replace(secret, "***")
    cause = re.split(r"\n+(?:LINE \d+:|Possible |The search space|  file = )", text)[0]
    return " ".join(re.sub(r"^[\w ]+ Error: ", "", cause).split()).rstrip(".")
