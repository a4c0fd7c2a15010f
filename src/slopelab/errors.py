"""The user-facing exception, and helpers for inspecting exceptions."""

import traceback
from collections.abc import Iterator
from pathlib import Path

NON_PLUGIN_DIRECTORIES = {"slopelab", "site-packages", "bin", "Scripts"}


class SlopelabError(ValueError):
    """An error in the caller's data or settings. Its message names the cause and the remedy.

    It is a subclass of `ValueError`.

    Examples
    --------
    >>> import slopelab
    >>> try:
    ...     slopelab.fit([1, 2, 3], [1, 2])
    ... except slopelab.SlopelabError as error:
    ...     print(error)
    X has 3 rows but y has 2; they must match.
    """


def iter_error_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error`, then each exception that caused or preceded it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def describe_plugin_error(error: Exception, root: Path) -> str | None:
    """Return a message that locates `error` in plug-in code under `root`, or None."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if not path.is_relative_to(root):
            continue
        relative_path = path.relative_to(root)
        if NON_PLUGIN_DIRECTORIES.isdisjoint(relative_path.parts):
            location = f"{relative_path}, line {frame.lineno}"
            return f"{location}: {type(error).__name__}: {error}. Correct the plug-in."
    return None
