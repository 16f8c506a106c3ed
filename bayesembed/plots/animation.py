"""Trajectories as a film."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesembed.plots import look, path_map, timelines
from bayesembed.plots.embedding import Ints
from bayesembed.plots.film import Animation
from bayesembed.plots.path_map import Paths
from bayesembed.plots.trajectories import omission_notes, plot_trajectories

MAX_FRAMES = 40
MAX_PATHS = 14
_FEATURE_NAMES = 30


def animate_trajectories(paths: pd.DataFrame, features: pd.DataFrame, *, prob: float = 0.9) -> Animation:
    """Show step by step what `plot_trajectories` shows at once. Here `features` too is indexed by id and time."""
    level = look.percent(prob)
    every = Paths.of(paths)
    steps = np.unique(np.linspace(0, len(every.times) - 1, MAX_FRAMES).round().astype(int))
    ids, times, spots = timelines.by_time(features, ["mean_0", "mean_1"])
    if (columns := times.get_indexer(every.times)).min() < 0:
        raise ValueError(f"features has no rows for the time {every.times[columns.argmin()]}, which paths has.")
    spots = spots[:, columns]
    if "mean_1" not in paths:
        figure = plot_trajectories(paths, pd.DataFrame({"mean_0": spots[:, -1, 0]}, index=ids), prob=prob)
        return _with_cursor(figure.axes[0], every.times, steps)

    shown = every.part(slice(MAX_PATHS))
    ax = look.new_figure(6.6, 6.8, "Paths of entities among features, step by step", "compressed").add_subplot()
    spots, moved = path_map.draw_in(ax, shown, spots, prob)
    notes = moved + path_map.frame_map(ax, shown, spots[:, steps].reshape(-1, 2), prob, "mean_2" in paths)
    regions = f"Ellipses are {level} uncertainty regions. " if shown.reach(prob).any() else ""
    notes = ["Entities appear with their first counts and fade after their last.", *notes]
    notes.insert(1, f"{regions}Grey dots are features, named where there is room.")
    if len(steps) < len(every.times):
        notes.append(f"Frames show {len(steps)} of {len(every.times):,} steps.")
    look.write_notes(ax, notes + omission_notes(paths, every, shown))

    def show(step: int) -> None:
        for artist in [*ax.collections, *ax.lines, *ax.texts]:
            artist.remove()
        past = shown.part(np.flatnonzero(shown.active[:, : step + 1].any(axis=1)), slice(step + 1))
        present = np.isfinite(past.xy[:, -1, 0])
        past.colors[~present, :3] = 0.65 + 0.35 * past.colors[~present, :3]
        path_map.draw_features(ax, spots[:, step])
        path_map.draw_regions(ax, past, present[:, None] & (np.arange(step + 1) == step), prob)
        path_map.draw_paths(ax, past)
        path_map.name_entities(ax, past)
        path_map.name_features(ax, spots[:, step], ids, past, _FEATURE_NAMES)
        _write_time(ax, every.times[step])

    _write_time(ax, every.times[0])
    return Animation(look.figure_of(ax), show, steps)


def _with_cursor(ax: Axes, times: pd.Index, steps: Ints) -> Animation:
    """Where time is already an axis, move a line along it."""
    x = timelines.time_positions(times)
    cursor = ax.axvline(x[0], color=look.INK, linewidth=0.8, visible=len(x) > 1)

    def show(step: int) -> None:
        cursor.set_xdata([x[step]] * 2)
        _write_time(ax, times[step])

    show(0)
    return Animation(look.figure_of(ax), show, steps)


def _write_time(ax: Axes, time: object) -> None:
    ax.set_title(timelines.time_name(time), loc="left", fontweight="bold", **look.text_style(12))
