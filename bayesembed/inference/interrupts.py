"""Keeps Ctrl-C out of code that holds a lock."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Deliver a Ctrl-C once the block has ended, and a second one at once.

    Raised between the taking and the release of a future's lock, it would leave a worker waiting for ever.
    """
    usual, frames = signal.getsignal(signal.SIGINT), []
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def hold(number: int, frame: FrameType | None) -> None:
        frames.append(frame)
        signal.signal(number, usual)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if frames:
        usual(signal.SIGINT, frames[0])
