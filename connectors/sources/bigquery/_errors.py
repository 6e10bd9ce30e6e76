"""What the failures of Google's client mean for a table."""

from google.api_core import exceptions as api
from google.auth import exceptions as auth

from connectors.contract import CredentialError
from connectors.pull import RefusedError, TransientError

_LONGEST_MESSAGE = 1000
_TRANSIENT_REASONS = {"rateLimitExceeded", "jobRateLimitExceeded", "backendError", "internalError"}
_REMEDIES = {
    "accessDenied": "Grant the account roles/bigquery.jobUser on source.project, and dataViewer on the data",
    "bytesBilledLimitExceeded": "Narrow the query, or raise source.max_bytes_per_materialize",
    "notFound": "Correct the name, or source.location",
    "invalidQuery": "Correct the query, which is in GoogleSQL",
}


def translated(error: Exception) -> Exception:
    if isinstance(error, api.RetryError):
        return translated(error.cause)
    if isinstance(error, auth.TransportError) or (
        isinstance(error, auth.GoogleAuthError) and error.retryable
    ):
        return TransientError(f"Google's sign-in is out of reach ({error})")
    if isinstance(error, auth.DefaultCredentialsError):
        return CredentialError(
            "no Google credential was found. Set source.key_file to a service account's key."
        )
    if isinstance(error, auth.GoogleAuthError | api.Unauthorized):
        cause = _words(_problem(error)) if isinstance(error, api.Unauthorized) else error.args[0]
        return CredentialError(
            f"Google refused the credential ({cause}). Put a current key in source.key_file."
        )
    if isinstance(error, api.GoogleAPICallError):
        return failure(_problem(error), is_outage=isinstance(error, api.ServerError | api.TooManyRequests))
    if type(error).__module__.startswith(("requests.", "urllib3.")):
        return TransientError(f"BigQuery is out of reach ({error}). Check the network, and source.endpoint")
    return error


def failure(problem: dict[str, str], *, is_outage: bool = False) -> Exception:
    """The exception for an error object from the API."""
    reason = problem.get("reason", "")
    if is_outage or reason in _TRANSIENT_REASONS:
        return TransientError(f"BigQuery cannot answer just now ({_words(problem)})")
    return RefusedError(". ".join(filter(None, (f"BigQuery says: {_words(problem)}", _REMEDIES.get(reason)))))


def _problem(error: api.GoogleAPICallError) -> dict[str, str]:
    return {"message": error.message} | next((found for found in error.errors if isinstance(found, dict)), {})


def _words(problem: dict[str, str]) -> str:
    return " ".join(str(problem.get("message")).split())[:_LONGEST_MESSAGE].rstrip(".")
