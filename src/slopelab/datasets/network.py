"""Downloads with a timeout, retries with exponential backoff, and error classification."""

import io
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout
from http import HTTPStatus
from urllib.request import getproxies

from slopelab.errors import SlopelabError, iter_error_chain
from slopelab.storage.project import is_offline

MAX_ATTEMPTS = 3
INITIAL_BACKOFF_SECONDS = 0.25
RATE_LIMIT_BACKOFF_MULTIPLIER = 12  # applies after HTTP 429
CONNECTION_HINT = "Check the connection, then try again"


class DownloadError(SlopelabError):
    """A failed download.

    `hint` is the remedy, for a caller that has no fallback. `backoff_multiplier` scales the delay
    before a retry, and 0 means that the error is not retried.
    """

    def __init__(self, message: str, *, hint: str = "", backoff_multiplier: int = 0) -> None:
        super().__init__(message)
        self.hint = hint
        self.backoff_multiplier = backoff_multiplier


def download_with_retries[T](service: str, attempt: Callable[[], T], timeout: float) -> T:
    """Call `attempt` up to MAX_ATTEMPTS times, with `timeout` seconds for each call."""
    if is_offline():
        message = f"{service} was not tried, since SLOPELAB_OFFLINE is set"
        raise DownloadError(message, hint="Unset it")
    for retry in range(MAX_ATTEMPTS - 1):
        try:
            return _call_with_timeout(timeout, service, attempt)
        except DownloadError as error:
            if not error.backoff_multiplier:
                raise
            time.sleep(INITIAL_BACKOFF_SECONDS * error.backoff_multiplier * 2**retry)
    return _call_with_timeout(timeout, service, attempt)


def get_exception_type_names(*errors: BaseException) -> set[str]:
    """Return the names of the classes and base classes of `errors`.

    requests and curl_cffi have separate exception hierarchies with the same class names.
    """
    return {error_class.__name__ for error in errors for error_class in type(error).__mro__}


def classify_error(
    service: str, expected: str, error: Exception, credentials_hint: str = ""
) -> DownloadError:
    """Convert a client library's `error` to a DownloadError. `expected` describes a valid response.

    The original message is omitted, because it can contain the request's credentials.
    """
    if status := getattr(getattr(error, "response", None), "status_code", 0):
        return make_http_error(service, status, credentials_hint)
    chain_types = get_exception_type_names(*iter_error_chain(error))
    error_types = get_exception_type_names(error)
    if credentials_hint and chain_types & {"CredentialError", "UnauthenticatedError"}:
        return make_authentication_error(service, credentials_hint)
    if "ProxyError" in chain_types:
        reason = "could not be reached through the proxy"
    elif "SSLError" in chain_types:
        reason = "failed the TLS handshake; a firewall may be intercepting the connection"
    elif "ConnectionError" in error_types or "NewConnectionError" in chain_types:
        reason = "could not be reached"
        if "https" in getproxies():  # curl reports an unreachable proxy as a connection error
            reason += ", and a proxy is set"
    elif "Timeout" in error_types:
        reason = "timed out"
    else:
        message = f"{service}'s reply was not {expected} ({type(error).__name__})"
        return DownloadError(message, hint=CONNECTION_HINT, backoff_multiplier=1)
    return DownloadError(f"{service} {reason}", hint=CONNECTION_HINT)


def make_authentication_error(service: str, credentials_hint: str) -> DownloadError:
    """Return the error for invalid credentials. `credentials_hint` says where they are set."""
    return DownloadError(f"{service}'s credentials are not valid: check {credentials_hint}")


def make_http_error(service: str, status: int, credentials_hint: str = "") -> DownloadError:
    """Return the error for an HTTP `status`. Only 429 and server errors are retried."""
    backoff_multiplier = 0
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        reason = "is limiting the rate"
        backoff_multiplier = RATE_LIMIT_BACKOFF_MULTIPLIER
    elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        reason = "returned a server error"
        backoff_multiplier = 1
    elif status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        reason = "is behind a proxy that requires authentication"
    else:
        reason = "refused the request"
    message = f"{service} {reason} (HTTP {status})"
    if credentials_hint and status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        message += f": check {credentials_hint}"
    hint = "Try again in a few minutes" if backoff_multiplier else CONNECTION_HINT
    return DownloadError(message, hint=hint, backoff_multiplier=backoff_multiplier)


def _call_with_timeout[T](timeout: float, service: str, attempt: Callable[[], T]) -> T:
    future: Future[T] = Future()

    def run_attempt() -> None:
        try:
            future.set_result(attempt())
        except Exception as error:
            future.set_exception(error)

    # kagglehub has no timeout parameter, and can print request headers that contain the token.
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        worker = threading.Thread(target=run_attempt, daemon=True)
        worker.start()
        worker.join(timeout)
    if not future.done():
        raise DownloadError(f"{service} timed out after {timeout:g} s", hint=CONNECTION_HINT)
    return future.result()
