"""Turns termination signals into an exception, so that temporary files are removed."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP", "SIGINT")]
_DEFAULT_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)
_received_signals: list[int] = []


@contextmanager
def exit_on_signals(signal_numbers: Iterable[int]) -> Iterator[None]:
    """Raise SystemExit(128 + signal number). A signal that is ignored, as under nohup, stays ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, _handle_signal)
        for number in signal_numbers
        if is_main_thread and signal.getsignal(number) in _DEFAULT_HANDLERS
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        try:
            exit_if_signaled()
        finally:
            _received_signals.clear()


def exit_if_signaled() -> None:
    """Raise again: native code that calls back into Python may have dropped or wrapped the exception."""
    if _received_signals:
        raise SystemExit(128 + _received_signals[0])


def _handle_signal(number: int, frame: FrameType | None) -> None:
    if signal.getsignal(number) is not _handle_signal:
        return  # Lightning chains to this handler during training, and stops after the current step
    _received_signals.append(number)
    exit_if_signaled()
