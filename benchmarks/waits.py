"""Times every verb of every model, from Python and from the command line, and writes tables of docs/performance.md.

python benchmarks/waits.py [MODEL ...] [--sizes small large] [--python-only] [--side-by-side] [--dry]

Settings are the defaults, but `loo` makes no refits, each of which costs a fit. What numba compiles once for a machine
is taken out of the times, and recorded apart. Raw figures are kept by model in benchmarks/results/waits.
"""

import argparse
import inspect
import io
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import page

RESULTS = Path(__file__).with_name("results") / "waits"
SCALES = {"small": 1, "large": 10}
COLUMNS = ["fit", "summary", "predict", "rank", "check", "loo", "plot", "report", "save", "load"]
COMMANDS = ["fit", "summary", "predict", "rank", "check", "report", "show", "extend"]
REPEATED_BELOW = 10  # CPU seconds. A longer call is not made again
MORE_DRAWS = 20


def clocks():
    spent = os.times()
    return time.perf_counter(), time.process_time() + spent.children_user + spent.children_system


def seconds(call):
    """The call's result, and its seconds on the wall clock and of CPU time."""
    began, result, ended = clocks(), call(), clocks()
    return result, [after - before for before, after in zip(began, ended, strict=True)]


def seconds_once_compiled(call):
    from numba.core import event

    class Compiling(event.Listener):
        depth, wall, cpu = 0, 0.0, 0.0

        def on_start(self, _):
            self.depth += 1
            self.count(-1)

        def on_end(self, _):
            self.count(1)
            self.depth -= 1

        def count(self, sign):
            if self.depth == 1:
                self.wall, self.cpu = self.wall + sign * time.perf_counter(), self.cpu + sign * time.thread_time()

    with event.install_listener("numba:compile", Compiling()) as spent:
        result, (wall, cpu) = seconds(call)
    return result, [wall - spent.wall, cpu - spent.cpu], spent.cpu


def case_of(name, size):
    import numpy as np
    from wait_cases import CASES

    return CASES[name](np.random.default_rng(0), SCALES[size])


def ask(method, *arguments, **options):
    """Call it, and wait for all that it leaves for later."""
    result = method(*arguments, **options | ({"progress": False} if _takes(method, "progress") else {}))
    if isinstance(result, Iterator):
        return list(result)
    if hasattr(result, "savefig"):
        result.savefig(io.BytesIO())
    return result


def _takes(method, option):
    return option in inspect.signature(method).parameters


def from_python(name, size, folder):
    """Runs in a new process. A first call follows only the fit and the verbs before it."""
    import bayesembed as be
    from bayesembed.cli.values import setting

    os.chdir(folder)
    warnings.simplefilter("ignore")
    case, times = case_of(name, size), {}

    def measure(verb, call):
        result, first, compiling = seconds_once_compiled(call)
        times[verb] = {"first": first, "compiling": [compiling]}
        if first[1] < REPEATED_BELOW:
            times[verb]["later"] = seconds_once_compiled(call)[1]
        return result

    def fitting():
        settings = {key: setting(x) if isinstance(x, str) else x for key, x in (case.settings or {}).items()}
        return ask(getattr(be, name)(**settings).fit, case.data)

    fit = measure("fit", fitting)
    verbs = {"summary": (), "check": (), "simulate": (10,), "plot": (), "plot_traces": (), "report": ("report.html",)}
    verbs |= {"_repr_html_": (), "extend": (MORE_DRAWS,), "save": ("fit.nc",)} | case.own
    verbs |= dict.fromkeys(["predict", "score_draws", "rank_rows"] * (case.rows is not None), (case.rows,))
    verbs |= {} if case.new is None else {"log_predictive": (case.new,)}
    calls = {verb: partial(ask, getattr(fit, verb), *arguments) for verb, arguments in verbs.items()}
    calls |= {"rank": partial(fit.rank, **case.query)} if case.query else {}
    calls |= {
        "loo": partial(ask, fit.loo, refit="never"),
        "load": partial(be.load, "fit.nc"),
        "idata": lambda: fit.idata,
    }
    for verb, call in calls.items():
        if verb not in case.lacks:
            measure(verb, call)
    return {"size": case.size, "cores": len(os.sched_getaffinity(0)), "python": times}


def from_commands(name, size, folder):
    import pandas as pd

    def flags(options):
        return [word for key, x in options.items() for word in (f"--{key}", *(x if isinstance(x, list) else [x]))]

    os.chdir(folder)
    case, lines = case_of(name, size), {verb: ["fit.nc"] for verb in ("summary", "check", "report")}
    tables = case.data if isinstance(case.data, tuple) else [case.data]
    if isinstance(tables[0], pd.DataFrame):
        for number, table in enumerate(tables):
            table.to_csv(f"{number}.csv", index=False)
        settings = flags({key.replace("_", "-"): x for key, x in (case.settings or {}).items()})
        lines["fit"] = [name, *(f"{number}.csv" for number in range(len(tables))), "--out", "other.nc", *settings]
    if case.rows is not None:
        case.rows.to_csv("rows.csv", index=False)
        lines["predict"] = ["fit.nc", "rows.csv"]
    if case.query:
        lines["rank"] = ["fit.nc", *flags(case.query)]
    if name == "Program":  # whose function is not saved
        del lines["check"]
    else:
        lines["show"] = ["fit.nc", next(iter(case.own))]
        lines["extend"] = ["fit.nc", "--draws", MORE_DRAWS, "--out", "longer.nc"]
    return {
        verb: seconds(partial(command, verb, *map(str, words)))[1]
        for verb, words in lines.items()
        if verb not in case.lacks
    }


def command(*words):
    ended = subprocess.run([sys.executable, "-m", "bayesembed", *words], capture_output=True, text=True, check=False)
    if ended.returncode:
        raise RuntimeError(f"bayesembed {' '.join(words)}: {ended.stderr}")


def in_new_process(cores, function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores)) as process:
        return process.submit(function, *arguments).result()


def measure_model(name, options, free_cores):
    path, cores = RESULTS / f"{name}.json", free_cores.get()
    results = json.loads(path.read_text()) if path.exists() else {}
    try:
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                result = results[size] = in_new_process(cores, from_python, name, size, folder)
                print(page.table([verbs_row(name, result)]), end="\n\n", flush=True)
                if not options.python_only:
                    result["commands"] = in_new_process(cores, from_commands, name, size, folder)
                    print(page.table([commands_row(name, result)]), end="\n\n", flush=True)
            if not options.dry:
                RESULTS.mkdir(exist_ok=True)
                path.write_text(as_json(results))
    finally:
        free_cores.put(cores)


def as_json(results):
    """A line for each size, to the millisecond."""
    rounded = json.loads(json.dumps(results), parse_float=lambda number: round(float(number), 3))
    return "{\n" + ",\n".join(f'"{size}": {json.dumps(result)}' for size, result in rounded.items()) + "\n}\n"


def shown(timing):
    return page.figure(max(round(timing[0], 2), 0.01)) if timing else ""


def verbs_row(name, result):
    def cell(verb):
        return " / ".join(shown(times[verb][call]) for call in ("first", "later") if call in times.get(verb, ()))

    times = result["python"]
    slowest = max(times.keys() - COLUMNS - {"idata"}, key=lambda verb: times[verb]["first"][0])
    cells = {f"`{verb}`": cell(verb) for verb in COLUMNS} | {"Slowest other": f"`{slowest}` {cell(slowest)}"}
    return {"Model": name, "Input": result["size"]} | cells


def commands_row(name, result):
    cells = {f"`{verb}`": shown(result["commands"].get(verb)) for verb in COMMANDS}
    return {"Model": name, "Input": result["size"]} | cells


def write_tables(names):
    kept = {name: json.loads(path.read_text()) for name in names if (path := RESULTS / f"{name}.json").exists()}
    results = [(name, sizes[size]) for name, sizes in kept.items() for size in SCALES if size in sizes]
    page.write("waits", page.table([verbs_row(*each) for each in results]))
    if rows := [commands_row(name, result) for name, result in results if "commands" in result]:
        page.write("commands", page.table(rows))


if __name__ == "__main__":
    from wait_cases import CASES

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="model", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--sizes", nargs="*", choices=SCALES, default=SCALES, help="with none, only write the tables")
    parser.add_argument("--python-only", action="store_true", help="leave out the command line")
    parser.add_argument("--side-by-side", action="store_true", help="run a model on each core")
    parser.add_argument("--dry", action="store_true", help="print the results, and write nothing")
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    free_cores, every_core = SimpleQueue(), os.sched_getaffinity(0)
    for cores in [{core} for core in every_core] if options.side_by_side else [every_core]:
        free_cores.put(cores)
    with ThreadPoolExecutor(free_cores.qsize()) as pool:
        jobs = [pool.submit(measure_model, name, options, free_cores) for name in options.models or CASES]
    for job in jobs:  # a failure waits until the other models are done
        job.result()
    if not options.dry:
        write_tables(CASES)
