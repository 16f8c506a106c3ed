"""A run under way as a file, from which a later process goes on. The format is described in docs/long_runs.md."""

import json
import os
import time
import warnings
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from bayesembed.data.atomic import replacing, require_writable
from bayesembed.data.errors import DataError
from bayesembed.inference.chains import Chain, Plan
from bayesembed.inference.engine import Arrays, Batch

SECONDS_BETWEEN = 2
_SHARE_OF_TIME = 0.05  # that writing may take


class Stage(NamedTuple):
    """One run of the driver. Most fits have only one."""

    chains: list[Chain]
    plan: Plan


class Checkpoint:
    """`identity` names all that decides the draws, so that no other fit goes on from the file or writes over it."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, str]) -> None:
        self.path, self.identity = require_writable(path), identity
        # An empty file is what `tempfile` hands out.
        self._stages = self._read() if self.path.exists() and self.path.stat().st_size else []
        self._begun, self._is_closed, self._due = 0, False, time.monotonic() + SECONDS_BETWEEN

    def next_stage(self) -> Stage | None:
        """Begin the next run, and give what an earlier process had done of it."""
        self._begun += 1
        return self._stages[self._begun - 1] if self._begun <= len(self._stages) else None

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def close(self) -> None:
        """Write no more, as what follows is no longer part of an unbroken run."""
        self._is_closed = True

    def write(self, stage: Stage) -> None:
        if self._is_closed:
            return
        began = time.monotonic()
        self._stages[self._begun - 1 : self._begun] = [stage]
        arrays: list[Any] = []

        def places(named: Arrays) -> dict[str, int]:
            arrays.extend(named.values())
            return {name: place for place, name in enumerate(named, len(arrays) - len(named))}

        def described(chain: Chain) -> dict[str, Any]:
            batches = [list(map(places, chain.gather()))] if chain.batches else []
            return {"state": places(chain.state), "stream": chain.stream, "steps": chain.steps, "batches": batches}

        stages = [{"chains": list(map(described, chains)), "plan": asdict(plan)} for chains, plan in self._stages]
        header = json.dumps({"identity": self.identity, "stages": stages}, default=int)
        try:
            with replacing(self.path) as file:
                np.savez(file, *arrays, bayesembed_checkpoint=header, allow_pickle=False)
        except OSError as error:  # to stop would lose the very draws that the file is to keep
            warnings.warn(f"The run goes on, but its checkpoint is out of date: {error}", stacklevel=1)
        self._due = time.monotonic() + max(SECONDS_BETWEEN, (time.monotonic() - began) / _SHARE_OF_TIME)

    def _read(self) -> list[Stage]:
        with self.path.open("rb") as file:
            try:
                arrays = dict(np.load(file, allow_pickle=False))
                header = json.loads(arrays.pop("bayesembed_checkpoint").item())
            except MemoryError:
                raise
            except Exception as error:  # zipfile and NumPy have many ways to say so
                raise DataError(
                    f"{str(self.path)!r} is not a checkpoint of bayesembed, or it is damaged. "
                    "Name another file, or delete it to start afresh."
                ) from error
        if changed := [name for name, value in self.identity.items() if header["identity"].get(name) != value]:
            raise DataError(
                f"The checkpoint {str(self.path)!r} belongs to a run that differs in its {' and '.join(changed)}. "
                "Call that run as before, name another file, or delete this one to start afresh."
            )

        def found(places: dict[str, int]) -> Arrays:
            return {name: arrays[f"arr_{place}"] for name, place in places.items()}

        def resumed(state: dict[str, int], stream: Any, steps: int, batches: list[Any]) -> Chain:
            return Chain.resumed(found(state), stream, steps, [Batch(*map(found, batch)) for batch in batches])

        return [Stage([resumed(**each) for each in x["chains"]], Plan(**x["plan"])) for x in header["stages"]]
