"""The batch loop of the commands and of `pcc infer`: an invalid input does not stop the others."""

from collections.abc import Callable, Iterable, Sequence

from pcc.errors import PccError


def process_each[Item](
    items: Iterable[Item], process: Callable[[Item], object], *, fatal: tuple[type[PccError], ...] = ()
) -> list[str]:
    """Call `process` on every item, and return the message of each `PccError` that it raised.

    Args:
        items: The inputs, in processing order.
        process: Handles one item.
        fatal: Error types that propagate and so end the batch.
    """
    failures = []
    for item in items:
        try:
            process(item)
        except fatal:
            raise
        except PccError as error:
            failures.append(str(error))
    return failures


def raise_failures(
    failures: Sequence[str], total_count: int, item_name: str = "files", other_errors: Sequence[str] = ()
) -> None:
    """Raise one `PccError` that lists every failure, if there is any.

    Args:
        failures: The messages that `process_each` returned.
        total_count: The number of items in the batch.
        item_name: The plural noun for the items.
        other_errors: Messages that belong to no single item.
    """
    heading = (
        [f"{len(failures)} of {total_count} {item_name} failed:"] if failures and total_count > 1 else []
    )
    if failures or other_errors:
        raise PccError("\n".join([*heading, *failures, *other_errors]))
