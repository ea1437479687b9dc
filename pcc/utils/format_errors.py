"""Translation of the file libraries' exceptions into FormatError."""

from collections.abc import Iterator
from contextlib import contextmanager

from pcc.errors import FormatError, PccError

INVALID_METADATA = "the cloud's metadata is not valid"


@contextmanager
def translate_errors(cause: str) -> Iterator[None]:
    """Raise any failure in the block as a FormatError that starts with `cause`.

    No file library raises a single error type, and a panic in lazrs is not even an Exception.
    System errors, missing packages and PccError propagate unchanged.
    """
    try:
        yield
    except BaseException as error:
        is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        is_from_system = isinstance(error, OSError) and error.errno
        if not is_failure or is_from_system or isinstance(error, PccError | ModuleNotFoundError):
            raise
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise FormatError(f"{cause}: {detail}") from error
