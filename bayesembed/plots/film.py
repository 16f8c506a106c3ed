"""A film of a figure, which needs no widgets, ffmpeg or pyplot."""

import os
from collections.abc import Callable
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.figure import Figure

from bayesembed.plots import timelines
from bayesembed.plots.embedding import Ints

_SECONDS = 8  # For the whole film, as far as a frame rate of 2 to 5 a second allows.


class Animation:
    """A film that plays in a notebook. Its frames are drawn when it is shown or saved."""

    def __init__(self, figure: Figure, show: Callable[[int], None], steps: Ints, rate: int | None = None) -> None:
        self.figure, self.steps = figure, steps
        self._show, self._rate = show, rate or int(np.clip(len(steps) // _SECONDS, 2, 5))
        timelines.lay_out(figure.axes[0])
        figure.set_layout_engine("none")  # so that the axes stand still

    def save(self, path: str | os.PathLike) -> None:
        """Write a .gif file, or an .html page with the frames and a player."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".gif", ".html"):
            raise ValueError(f"An animation is saved as .gif or .html, not as {path.name!r}.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save the animation in.")
        if path.suffix.lower() == ".gif":
            self._film().save(path, writer=PillowWriter(self._rate))
        else:
            head = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>{escape(str(self.figure.get_label()))}</title>\n'
            path.write_text(head + self._repr_html_(), encoding="utf-8")

    def __repr__(self) -> str:
        return f"An animation of {len(self.steps)} frames. A notebook plays it, and save() writes .gif or .html."

    def _repr_html_(self) -> str:
        return self._film().to_jshtml(self._rate, default_mode="once")

    def _film(self) -> FuncAnimation:
        return FuncAnimation(self.figure, self._show, self.steps.tolist(), init_func=list)  # type: ignore[arg-type]
