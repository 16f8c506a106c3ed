"""What a user waits for in a new process, from its start to its end."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from races.record import Lap, Race, timed

JOB = "New process"
# Each script ends by printing the least effective sample size in its summary.
OURS = """
import networkx as nx, bayesembed as be
summary = be.LatentSpace().fit(nx.Graph(nx.karate_club_graph().edges)).summary()
print(summary)
print(summary["ess_bulk"].min())
"""
PLAIN = """
import jax, networkx as nx, numpy as np, numpyro
from numpyro.infer import MCMC, NUTS
from plain_numpyro import model

numpyro.set_host_device_count(4)
sources, targets = np.triu_indices(34, 1)
tied = nx.to_numpy_array(nx.karate_club_graph(), weight=None)[sources, targets]
mcmc = MCMC(NUTS(model), num_warmup=500, num_samples={draws}, num_chains=4, progress_bar=False)
mcmc.run(jax.random.key(0), 34, sources, targets, tied)
scalars = {{site: x for site, x in mcmc.get_samples(group_by_chain=True).items() if x.ndim == 2}}
numpyro.diagnostics.print_summary(scalars)
print(min(numpyro.diagnostics.effective_sample_size(np.asarray(x)) for x in scalars.values()))
"""


def python(*arguments, **environment):
    """What a new process prints, and its seconds. It may keep bytecode, as an installed package has."""
    environment = {name: x for name, x in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | environment
    options = {"env": environment, "cwd": Path(__file__).parents[1], "stderr": subprocess.DEVNULL}
    return timed(subprocess.check_output, [sys.executable, *arguments], **options)


def starting(who, *arguments):
    return Lap(who, statistics.median(python(*arguments)[1] for _ in range(5)), 0, "")


def fitting(who, script, turns=1, **environment):
    """The lap, and the effective draws that the script reached."""
    printed, seconds = zip(*(python("-c", script, **environment) for _ in range(turns)), strict=True)
    ess = float(printed[0].splitlines()[-1])
    return Lap(who, statistics.median(seconds), 0, f"ESS {ess:,.0f}"), ess


def races(data):
    numpyro = [starting("`import numpyro`", "-c", "import numpyro")]
    yield Race(JOB, "import", 1, starting("`import bayesembed`", "-c", "import bayesembed"), numpyro)
    yield Race(JOB, "help", 1, starting("`bayesembed --help`", "-m", "bayesembed", "--help"), numpyro)

    with tempfile.TemporaryDirectory() as cache:
        very_first, _ = fitting("bayesembed", OURS, NUMBA_CACHE_DIR=cache)
        ours, ess = fitting("bayesembed", OURS, turns=3, NUMBA_CACHE_DIR=cache)
    _, in_a_thousand = fitting("pilot", PLAIN.format(draws=1000))
    plain, _ = fitting("Plain NumPyro", PLAIN.format(draws=math.ceil(1000 * ess / in_a_thousand)))
    yield Race(JOB, "karate fit and summary", 2, ours, [plain])
    yield Race(JOB, "the same, first on a machine", 2, very_first, [plain])
