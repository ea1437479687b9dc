"""Runs the tasks of a directory command in worker processes.

Parsing files and fitting a sensor hold the GIL, so threads would not scale. Workers are spawned, because the
thread pools of OpenMP and lazrs do not survive a fork.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

from pcc.cli.signals import TERMINATION_SIGNALS, exit_if_signaled, exit_on_signals
from pcc.errors import PccError, translate_memory_error
from pcc.utils.dependencies import require_framework

# A file counts as one job for each such number of bytes. A compressed file takes up to about 30 times its
# size in memory, so this allows about 1 GB for each job, and a larger file runs with fewer others.
_BYTES_PER_JOB = 32 << 20
_MIN_PARALLEL_BYTES = 4 << 20  # by default, a smaller directory does not repay the start of the workers


class Task(Protocol):
    @property
    def size(self) -> int:
        """The number of bytes of its input."""


@dataclass(frozen=True)
class JobLimits:
    """The values of --jobs and --threads."""

    job_count: int | None = None
    thread_count: int | None = None


class JobPool:
    """A context manager that runs tasks, several at once. A single job runs in this process.

    Args:
        create_handler: Returns the function that runs a task. Each process unpickles it and calls it once.
        tasks: All the tasks that will be run.
        limits: The jobs share the threads.
    """

    def __init__(
        self, create_handler: Callable[[], Callable[[Any], Any]], tasks: Sequence[Task], limits: JobLimits
    ) -> None:
        if limits.thread_count is not None and limits.thread_count < 1:
            raise PccError(f"threads must be at least 1, not {limits.thread_count}")
        core_count = getattr(os, "process_cpu_count", os.cpu_count)() or 1
        self._thread_count = min(limits.thread_count or core_count, core_count)
        is_small = sum(task.size for task in tasks) < _MIN_PARALLEL_BYTES
        self._job_limit = limits.job_count or (1 if is_small else self._thread_count)
        self._worker_count = min(self._job_limit, len(tasks))
        self._create_handler = create_handler
        self._executor: Any = None

    def __enter__(self) -> Self:
        if self._worker_count > 1:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import active_children, get_context

            self._other_children = set(active_children())
            self._executor = ProcessPoolExecutor(
                self._worker_count, get_context("spawn"), _initialize_worker, (self._create_handler,)
            )
            for _ in range(self._worker_count):  # a submission starts a worker
                self._executor.submit(int)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._executor is not None:
            from multiprocessing import active_children

            for worker in set(active_children()) - self._other_children if error_type else ():
                worker.terminate()
            self._executor.shutdown(cancel_futures=True)

    def run_tasks[T: Task](self, tasks: Sequence[T]) -> Iterator[tuple[T, Any]]:
        """Yield each task as it finishes, with its result or its `PccError`."""
        if self._executor is not None and len(tasks) > 1:
            yield from self._run_in_workers(tasks)
            return
        for task in tasks:
            try:
                result = _run_task(self._handler, task, self._thread_count)
            finally:
                exit_if_signaled()
            yield task, result

    @cached_property
    def _handler(self) -> Callable[[Any], Any]:
        return self._create_handler()

    def _run_in_workers[T: Task](self, tasks: Sequence[T]) -> Iterator[tuple[T, Any]]:
        from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

        running: dict[Future[Any], tuple[T, int]] = {}

        def collect_results() -> Iterator[tuple[T, Any]]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future)[0], future.result()

        try:
            for task in tasks:
                weight = min(
                    max(task.size // _BYTES_PER_JOB + 1, self._job_limit // len(tasks)), self._job_limit
                )
                while weight + sum(other_weight for _, other_weight in running.values()) > self._job_limit:
                    yield from collect_results()
                thread_count = max(self._thread_count * weight // self._job_limit, 1)
                running[self._executor.submit(_run_worker_task, task, thread_count)] = task, weight
            while running:
                yield from collect_results()
        except BrokenExecutor as error:
            exit_if_signaled()
            raise PccError(
                "a worker process was killed, perhaps for lack of memory; run again with fewer --jobs"
            ) from error


def _run_task(handler: Callable[[Any], Any], task: Task, thread_count: int) -> Any:
    from pcc.utils.threads import limit_threads

    try:
        with require_framework(), translate_memory_error(), limit_threads(thread_count):
            return handler(task)
    except PccError as error:
        return error


_worker_handler: Any = None


def _initialize_worker(create_handler: Callable[[], Callable[[Any], Any]]) -> None:
    global _worker_handler
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent receives it too, and terminates the workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker_handler = create_handler()


def _exit_with_parent() -> None:
    """After SIGKILL, an orphaned worker would otherwise write beside the next run, and never exit."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run_worker_task(task: Task, thread_count: int) -> Any:
    try:
        with exit_on_signals(TERMINATION_SIGNALS):
            return _run_task(_worker_handler, task, thread_count)
    except SystemExit:  # the temporary files are removed, and the executor would keep the worker alive
        os._exit(1)
