"""Times every verb of every model, from Python and from the command line, and writes tables of docs/performance.md.

python benchmarks/waits.py [MODEL ...] [--sizes SIZE ...] [--commands [SIZE ...]] [--side-by-side] [--dry]

Settings are the defaults, but `loo` makes no refits, each of which costs a fit. What numba compiles once for a machine
is taken out of the times, and recorded apart. Results are kept by model in benchmarks/results/waits, so a model can be
run again alone, and a run can be stopped. A call that fails loses no other, and is listed at the end.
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
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import page
from races.record import timed

RESULTS = Path(__file__).with_name("results") / "waits"
SCALES = {"small": 1, "large": 10}
VERBS = ["fit", "summary", "predict", "rank", "check", "loo", "plot", "report"]
COMMANDS = ["fit", "summary", "predict", "rank", "check", "report", "show", "extend"]
PATIENCE = 300  # seconds, for one call
MORE_DRAWS = 20
_WRITING = threading.Lock()


def case_of(name, size):
    import numpy as np
    from wait_cases import CASES

    return CASES[name](np.random.default_rng(0), SCALES[size])


def ask(owner, verb, *arguments, **options):
    """Call a method, and wait for all that it leaves for later."""
    method = getattr(owner, verb)
    quiet = {"progress": False} if "progress" in inspect.signature(method).parameters else {}
    result = method(*arguments, **options, **quiet)
    if isinstance(result, Iterator):
        return list(result)
    if hasattr(result, "savefig"):
        result.savefig(io.BytesIO())
    return result


def measure(call):
    """The call's result, or None, and its record."""
    from numba.core import event

    try:
        with event.install_listener("numba:compile", event.TimingListener()) as listener:
            result, seconds = timed(call)
    except Exception as error:
        return None, {"failed": repr(error)}
    compiling = listener.duration if listener.done else 0
    return result, {"seconds": seconds - compiling, "compiling": compiling}


def send_verbs(name, size, folder, pipe):
    """Runs in a new process. A first call follows only the fit and the verbs before it."""
    import bayesembed as be
    from bayesembed.cli.values import setting

    def fitting():
        settings = {key: setting(x) if isinstance(x, str) else x for key, x in (case.settings or {}).items()}
        return ask(getattr(be, name)(**settings), "fit", case.data)

    os.chdir(folder)
    warnings.simplefilter("ignore")
    case = case_of(name, size)
    fit, record = measure(fitting)
    pipe.send(("fit", record))
    if fit is None:
        return
    verbs = {"summary": ()} | dict.fromkeys(
        ["predict", "score_draws", "rank_rows"] * (case.rows is not None), (case.rows,)
    )
    verbs |= {"save": ("fit.nc",), "check": (), "simulate": (10,), "plot": (), "plot_traces": ()}
    verbs |= {"report": ("report.html",), "_repr_html_": (), "extend": (MORE_DRAWS,)} | case.own
    verbs |= {} if case.new is None else {"log_predictive": (case.new,)}
    calls = {verb: partial(ask, fit, verb, *arguments) for verb, arguments in verbs.items()}
    calls |= {"rank": partial(fit.rank, **case.query)} if case.query else {}
    calls |= {"loo": partial(ask, fit, "loo", refit="never"), "load": partial(be.load, "fit.nc")}
    for verb, call in (calls | {"idata": lambda: fit.idata}).items():
        if verb not in case.lacks:
            pipe.send((verb, measure(call)[1]))


def from_python(name, size, folder):
    """Each verb and its record. A process that dies or hangs has already sent what it measured."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("spawn").Process(target=send_verbs, args=(name, size, folder, sender))
    process.start()
    sender.close()
    try:
        while receiver.poll(PATIENCE):
            yield receiver.recv()
    except EOFError:
        process.join(PATIENCE)
    finally:
        process.kill()
        process.join()
    if process.exitcode:
        yield "the rest", {"failed": f"The process died or hung, and its exit code was {process.exitcode}."}


def from_commands(name, size, folder):
    """Each command and its record. They open the fit that Python saved."""
    for verb, words in command_lines(name, case_of(name, size), Path(folder)).items():
        line = [sys.executable, "-m", "bayesembed", verb, *map(str, words)]
        try:
            ended, seconds = timed(subprocess.run, line, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
            yield verb, {"failed": ended.stderr.strip()} if ended.returncode else {"seconds": seconds}
        except subprocess.TimeoutExpired as error:
            yield verb, {"failed": str(error)}


def command_lines(name, case, folder):
    """The words after each command. Writes the files that they name."""
    import pandas as pd

    def flags(options):
        return [word for key, x in options.items() for word in (f"--{key}", *(x if isinstance(x, list) else [x]))]

    lines = {verb: ["fit.nc"] for verb in ("summary", "check", "report")}
    tables = case.data if isinstance(case.data, tuple) else [case.data]
    if isinstance(tables[0], pd.DataFrame):
        for number, table in enumerate(tables):
            table.to_csv(folder / f"{number}.csv", index=False)
        settings = flags({key.replace("_", "-"): x for key, x in (case.settings or {}).items()})
        lines["fit"] = [name, *(f"{number}.csv" for number in range(len(tables))), "--out", "other.nc", *settings]
    if case.rows is not None:
        case.rows.to_csv(folder / "rows.csv", index=False)
        lines["predict"] = ["fit.nc", "rows.csv"]
    if case.query:
        lines["rank"] = ["fit.nc", *flags(case.query)]
    if name == "Program":  # whose function is not saved
        del lines["check"]
    else:
        lines["show"] = ["fit.nc", next(iter(case.own))]
        lines["extend"] = ["fit.nc", "--draws", MORE_DRAWS, "--out", "longer.nc"]
    return {verb: words for verb, words in lines.items() if verb not in case.lacks}


def measure_case(name, size, options):
    """Returns its failures."""
    ways, failures = {"python": from_python} | ({"commands": from_commands} if size in options.commands else {}), []
    with tempfile.TemporaryDirectory() as folder:
        for way, records_of in ways.items():
            records = dict(records_of(name, size, folder))
            title = f"{name}, {size}, from {way}"
            print(f"{title}: {', '.join(f'{verb} {shown(x)}' for verb, x in records.items())}\n", flush=True)
            failures += [f"{title}, {verb}: {x['failed']}" for verb, x in records.items() if "failed" in x]
            if not options.dry:
                store(
                    name, size, {"input": case_of(name, size).size, "cores": len(os.sched_getaffinity(0)), way: records}
                )
    return failures


def stored(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def store(name, size, result):
    """A line for each size, to the millisecond. The tables follow at once."""
    with _WRITING:
        sizes = stored(name)
        sizes[size] = sizes.get(size, {}) | json.loads(json.dumps(result), parse_float=lambda x: round(float(x), 3))
        RESULTS.mkdir(exist_ok=True)
        lines = ",\n".join(f'"{each}": {json.dumps(sizes[each])}' for each in SCALES if each in sizes)
        (RESULTS / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
        write_tables()


def shown(record):
    if "failed" in record:
        return "failed"
    return f"{max(record['seconds'], 0.01):.1g}" if record["seconds"] < 1 else page.figure(round(record["seconds"], 1))


def cell(runs, verb):
    """The seconds at each size."""
    parts = [shown(records[verb]) if verb in records else "?" for records in runs]
    return "" if set(parts) == {"?"} else " / ".join(parts)


def write_tables():
    from wait_cases import CASES

    verbs, commands = [], []
    for name in filter(stored, CASES):
        sizes = stored(name).values()
        runs, amounts = [size["python"] for size in sizes], [size["input"].split() for size in sizes]
        others = [verb for verb in runs[-1] if verb not in VERBS]
        slowest = max(others, key=lambda verb: runs[-1][verb].get("seconds", PATIENCE), default="")
        verbs.append(
            {"Model": name, "Input": f"{' / '.join(number for number, _ in amounts)} {amounts[0][1]}"}
            | {f"`{verb}`": cell(runs, verb) for verb in VERBS}
            | {"Slowest other": slowest and f"`{slowest}` {cell(runs, slowest)}"}
        )
        if runs := [size["commands"] for size in sizes if "commands" in size]:
            commands.append({"Model": name} | {f"`{verb}`": cell(runs, verb) for verb in COMMANDS})
    for block, rows in {"waits": verbs, "commands": commands}.items():
        if rows:
            page.write(block, page.table(rows))


if __name__ == "__main__":
    from wait_cases import CASES

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="model", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--sizes", nargs="+", choices=SCALES, default=SCALES)
    parser.add_argument("--commands", nargs="*", choices=SCALES, default=SCALES, help="the sizes that they also get")
    parser.add_argument("--side-by-side", action="store_true", help="give each case one core, and use them all")
    parser.add_argument("--dry", action="store_true", help="print the results, and write nothing")
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    every_core = os.sched_getaffinity(0)
    shares = [{core} for core in every_core] if options.side_by_side else [every_core]
    # On Linux this holds one thread to its cores, and the processes that it starts.
    with ThreadPoolExecutor(len(shares), initializer=lambda: os.sched_setaffinity(0, shares.pop())) as pool:
        cases = [(name, size) for size in options.sizes for name in options.models or CASES]
        failures = [line for lines in pool.map(lambda case: measure_case(*case, options), cases) for line in lines]
    sys.exit("\n".join(failures) or None)
