"""Checks that enough memory is available before a large allocation."""

from slopelab.errors import SlopelabError

MIN_CHECKED_BYTES = 2**28


class InsufficientResourcesError(SlopelabError):
    """Raised when memory or disk space is insufficient, although the data is valid."""


def check_memory_for_rows(
    row_count: int, column_count: int, operation: str, extra_column_count: int = 8
) -> None:
    """Raise unless the rows fit in memory as floats, with the extra working columns."""
    check_available_memory(8 * row_count * (column_count + extra_column_count), operation)


def has_memory_for_rows(row_count: int, column_count: int) -> bool:
    """Return whether twice the memory for `row_count` × `column_count` floats is available."""
    required_bytes = 16 * row_count * (column_count + 2)
    return required_bytes < MIN_CHECKED_BYTES or required_bytes < _get_available_bytes()


def check_available_memory(required_bytes: int, operation: str) -> None:
    """Raise an error that names `operation` unless `required_bytes` are available."""
    if required_bytes < MIN_CHECKED_BYTES:
        return
    available_bytes = _get_available_bytes()
    if required_bytes > available_bytes:
        raise InsufficientResourcesError(
            f"{operation} must hold the rows in memory, about {required_bytes / 1e9:.1f} GB, and "
            f"{available_bytes / 1e9:.1f} GB is available. Fit fewer rows, or use loss=squared and "
            "optimizer=batch."
        )


def _get_available_bytes() -> int:
    """Return the available system memory, capped by the process's resource limits."""
    import psutil

    available_bytes = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        usage = process.memory_info()
        for resource, used_bytes in (
            (psutil.RLIMIT_AS, usage.vms),
            (psutil.RLIMIT_DATA, usage.data),
        ):
            limit = process.rlimit(resource)[0]
            if limit > 0:
                available_bytes = min(available_bytes, limit - used_bytes)
    return available_bytes
