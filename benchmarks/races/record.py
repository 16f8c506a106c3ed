"""What a race measures."""

import ctypes
import gc
import re
import time
from pathlib import Path
from typing import NamedTuple


class Lap(NamedTuple):
    """One contestant's run."""

    who: str
    seconds: float  # on the wall clock, once everything is compiled
    compiling: float  # what a new process spends on top of that, compiling or loading compiled code
    quality: str  # such as "AUC 0.985"
    work: float = 1  # in the race's unit
    megabytes: float | None = None

    @property
    def rate(self):
        return self.work / self.seconds


class Race(NamedTuple):
    job: str
    case: str
    goal: float  # for the ratio
    ours: Lap
    peers: list[Lap]
    unit: str = ""  # of work, such as "tokens". Without one, all do the same task

    @property
    def best_peer(self):
        return max(self.peers, key=lambda lap: lap.rate)

    @property
    def ratio(self):
        return self.ours.rate / self.best_peer.rate


def timed(call, *arguments, **options):
    """The call's result, and its seconds."""
    began = time.perf_counter()
    result = call(*arguments, **options)
    return result, time.perf_counter() - began


def compiling(call):
    """Makes a short call twice. Returns the seconds that only the first one needed."""
    return max(timed(call)[1] - timed(call)[1], 0)


def measured(call):
    """The result, the seconds, and how far the process's resident memory rose, whoever allocated it."""

    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or else the call could reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = megabytes("VmRSS")
    return *timed(call), megabytes("VmHWM") - before
