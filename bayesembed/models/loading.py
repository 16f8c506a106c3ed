"""Opens a saved fit, and finds its model again by name."""

import importlib
import os
from pathlib import Path
from typing import Any, NoReturn

from bayesembed.data.errors import DataError
from bayesembed.inference.engine import Arrays
from bayesembed.models.base import Model
from bayesembed.posterior import storage
from bayesembed.posterior.fit import Fit
from bayesembed.posterior.labelled import variable_name
from bayesembed.posterior.problem import MissingPiece, Problem
from bayesembed.posterior.settings import decode_settings, encode_settings


def load(path: str | os.PathLike[str], model: Model[Any] | None = None) -> Any:
    """Open a fit that `Fit.save` wrote.

    Code is never saved. A fit whose model holds your own function or distribution opens with its draws alone, unless
    you pass that `model` again.
    """
    saved = storage.read(path := Path(path).expanduser())
    if model is None:
        kind = getattr(importlib.import_module("bayesembed"), saved.model, None)
        if saved.settings is None or not (isinstance(kind, type) and issubclass(kind, Model)):
            return getattr(kind, "result_alone", Fit)(_DrawsAlone(saved), saved.run, saved.diagnostics)
        with storage.known_to_this_release(path):
            model = kind(**{**kind.unsaved_settings, **decode_settings(saved.settings, kind)})
    elif repr(model) != saved.written or saved.settings not in (None, encode_settings(model.settings())):
        raise DataError(f"{str(path)!r} holds a fit of another model: {saved.written}, not {model!r}.")
    problem = model.bind(model.from_dataset(saved.data)).for_engine(saved.run.engine)
    return model.result(problem, saved.run, saved.diagnostics)


class _DrawsAlone(Problem):
    def __init__(self, saved: storage.Saved) -> None:
        self.saved, self.model, self.data = saved, None, None

    @property
    def name(self) -> str:
        return self.saved.model

    @property
    def written(self) -> str:
        return self.saved.written

    def target(self) -> NoReturn:
        self._lacks("program")

    def default_engine(self) -> NoReturn:
        self._lacks("program")

    def describe(self) -> list[str]:
        return self.saved.description

    def to_dataset(self) -> Any:
        return self.saved.data

    def align(self, sites: Arrays) -> Arrays:
        return {site: draws.to_numpy() for site, draws in self._variables.items()}

    def identified(self, sites: Arrays) -> Arrays:
        return self.saved.identified

    def axes(self) -> tuple[dict[str, list[str]], dict[str, Any]]:
        dims = {site: list(map(str, draws.dims[2:])) for site, draws in self._variables.items()}
        return dims, {str(name): labels.to_numpy() for name, labels in self.saved.posterior.coords.items()}

    @property
    def _variables(self) -> dict[str, Any]:
        """The saved posterior by site. A model may have derived further variables from its sites."""
        sites = {variable_name(site): site for site in self.saved.run.sites}
        return {sites.get(str(name), str(name)): draws for name, draws in self.saved.posterior.data_vars.items()}

    def _lacks(self, piece: str) -> NoReturn:
        raise MissingPiece(
            f"This fit was loaded without its model, so it has no {piece}. Use `be.load(path, model=...)` with the "
            f"{self.written} that was fitted."
        )
