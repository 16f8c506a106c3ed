"""Races bayesembed against its peers, and writes the table and the figure of docs/performance.md.

python benchmarks/race.py DATA [JOB ...] [--dry]

Each job runs in a new process, held to as many cores as it names (on Linux). A job whose peer is not installed is
skipped and keeps its last results. Peers: pip install pymc nutpie tomotopy gensim statsmodels dynamax torch.
Two need environments of their own, whose interpreters GRAPH_TOOL_PYTHON and PECANPY_PYTHON name: graph-tool (from
conda-forge), and PecanPy (pip install pecanpy 'numpy<2').
"""

import argparse
import importlib
import json
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import page
from races.record import Lap, Race

THREADS = {
    "latent_space": 2,
    "large_latent_space": 2,
    "links": 2,
    "blocks": 1,
    "topics": 1,
    "words": 2,
    "mail": 2,
    "kalman": 1,
    "densities": 1,
    "e2c": 1,
    "workflow": 2,
    "start": 2,
    "cores": 2,
}
RESULTS = Path(__file__).with_name("results")


def run(job, data):
    # Before any library has counted the cores for its own threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: THREADS[job]])
    warnings.simplefilter("ignore")
    races = []
    try:
        for race in importlib.import_module(f"races.{job}").races(data):
            races.append(race)
            print(page.table(rows(race)), end="\n\n", flush=True)
    except ModuleNotFoundError as error:
        print(f"Skipped {job}: {error}.")
        return []
    return races


def rows(race):
    """A row for each contestant. The first is ours, and carries the ratio to the best peer."""
    unit = f" {race.unit}/s"
    verdict = f"**{page.figure(race.ratio)}**", f"{race.goal:g}" + (" (missed)" if race.ratio < race.goal else "")
    return [
        {
            "Race": f"**{race.job}**: {race.case}" if lap is race.ours else "",
            "Contestant": lap.who,
            "Seconds": page.figure(lap.seconds),
            "Compiling": page.figure(round(lap.compiling, 1)),
            "Rate or memory": page.figure(lap.rate) + unit if race.unit else _memory(lap),
            "Quality": lap.quality,
        }
        | dict(zip(("Ratio", "Goal"), verdict if lap is race.ours else ("", ""), strict=True))
        for lap in (race.ours, *race.peers)
    ]


def _memory(lap):
    return "" if lap.megabytes is None else f"{page.figure(lap.megabytes)} MB"


def store(job, races):
    plain = [
        race._asdict() | {"ours": race.ours._asdict(), "peers": [lap._asdict() for lap in race.peers]} for race in races
    ]
    (RESULTS / f"{job}.json").write_text(json.dumps(plain, indent=1, default=float) + "\n")


def stored():
    paths = [path for job in THREADS if (path := RESULTS / f"{job}.json").exists()]
    return [
        Race(**race | {"ours": Lap(**race["ours"]), "peers": [Lap(**lap) for lap in race["peers"]]})
        for path in paths
        for race in json.loads(path.read_text())
    ]


def draw(races):
    from matplotlib.figure import Figure  # not at the top, which every job's process runs

    figure = Figure(figsize=(9, 1 + 0.24 * len(races)), layout="constrained")
    axes, places = figure.subplots(), range(len(races))
    colours = ["#1f77b4" if race.ratio >= race.goal else "#d95f02" for race in races]
    bars = axes.barh(places, [race.ratio - 1 for race in races], left=1, color=colours)
    axes.bar_label(bars, [page.figure(race.ratio) for race in races], padding=3, fontsize=8)
    axes.plot([race.goal for race in races], places, "k|", markersize=11, label="Goal")
    axes.set_yticks(places, [f"{race.job}: {race.case}".replace("`", "") for race in races], fontsize=8)
    axes.set(xscale="log", xlabel="Times as fast as the best peer", ylim=(len(races) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.08)
    axes.legend(loc="lower right")
    figure.savefig(page.DOCS / "races.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"any of {', '.join(THREADS)}; by default all")
    parser.add_argument("--dry", action="store_true", help="print the results, and write nothing")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(THREADS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    for name in options.jobs or THREADS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results = process.submit(run, name, options.data).result()
        if results and not options.dry:
            store(name, results)
    if not options.dry:
        page.write("races", page.table([row for race in stored() for row in rows(race)]))
        draw(stored())
