"""One thread count for pcc's kernels, torch and SciPy, and the fork guard of the OpenMP runtime."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import numba

from pcc.errors import PccError

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_openmp_process_id: int | None = None


def get_thread_count() -> int:
    """Return the count of `limit_threads`, else torch's if it is imported, else Numba's. No state changes."""
    if limit := _thread_limit.get():
        return limit
    if torch := sys.modules.get("torch"):
        return min(torch.get_num_threads(), _get_max_thread_count())
    try:
        numba.threading_layer()
    except ValueError:  # no count has been set, and `get_num_threads` would start the threading layer
        return _get_max_thread_count()
    return numba.get_num_threads()


def _get_max_thread_count() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads inside the block. None changes nothing."""
    if count is None:
        yield
        return
    if not isinstance(count, Integral) or count < 1:
        raise PccError(f"threads must be at least 1, not {count!r}")
    limit = min(int(count), _get_max_thread_count())
    token = _thread_limit.set(limit)
    try:
        with _set_torch_threads(limit):
            yield
    finally:
        _thread_limit.reset(token)


@contextmanager
def _set_torch_threads(count: int | None) -> Iterator[None]:
    """Set torch's count, if torch is imported and `count` is not None, and restore it after the block."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    previous_count = torch.get_num_threads()
    if count not in (None, previous_count):
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if torch.get_num_threads() != previous_count:
            torch.set_num_threads(previous_count)


@contextmanager
def set_numba_threads() -> Iterator[None]:
    """Run `parallel=True` kernels on `thread_count()` threads, and restore the caller's Numba count."""
    count = get_thread_count()
    with _set_torch_threads(None):  # starting Numba's threading layer resets the OpenMP count of torch
        previous_count = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(previous_count)


@contextmanager
def guard_openmp() -> Iterator[None]:
    """Wrap a torch codec's work: apply `limit_threads` to torch, and reject a fork that would deadlock.

    Raises:
        PccError: If this process was forked from one that had used a torch codec.
    """
    global _openmp_process_id
    if _openmp_process_id not in (None, os.getpid()):
        raise PccError(
            "a torch codec cannot run in a process that was forked after one was used, since OpenMP's "
            'threads do not survive a fork; start workers with multiprocessing.get_context("spawn")'
        )
    _openmp_process_id = os.getpid()
    with _set_torch_threads(_thread_limit.get()):  # torch may have been imported inside `limit_threads`
        yield


def iterate_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, computing a bounded number of results ahead on threads.

    Args:
        function: It should release the GIL. Its own parallel work gets an equal part of the threads.
        items: They are consumed on the caller's thread, as workers become free.
        max_worker_count: The maximum number of concurrent calls.
    """
    thread_count = get_thread_count()
    if (worker_count := min(thread_count, max_worker_count)) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(
        worker_count, initializer=_thread_limit.set, initargs=(thread_count // worker_count,)
    )
    futures: deque[Future[Result]] = deque()
    try:
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > 2 * worker_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_parallel(function: Callable[..., Any], *argument_lists: Sequence[Any]) -> list[Any]:
    """Map `function` over `argument_lists` on threads. It should release the GIL.

    Unlike OpenMP's, the threads do not outlive the call, so the process can still fork.
    """
    first, *others = zip(*argument_lists, strict=True)
    if not others or (thread_count := get_thread_count()) == 1:
        return [function(*arguments) for arguments in (first, *others)]
    worker_count = thread_count - (len(others) < thread_count)
    with ThreadPoolExecutor(worker_count, initializer=_thread_limit.set, initargs=(thread_count,)) as pool:
        if len(others) >= thread_count:
            return list(pool.map(function, *argument_lists))
        futures = [pool.submit(function, *arguments) for arguments in others]
        return [function(*first), *(future.result() for future in futures)]
