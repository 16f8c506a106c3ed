"""How time and memory grow over a tenfold range of inputs. Draws the curves of docs/performance.md.

python benchmarks/scaling.py

The steps and the draws are fixed, since the defaults spend fewer on larger data and would hide the growth.
"""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import page
import pandas as pd
from matplotlib.figure import Figure
from races.record import measured

import bayesembed as be

MULTIPLES = 1, 3, 10
SHORT = {"chains": 2, "draws": 20, "progress": False}


def latent_space(ties, rng):
    return partial(be.LatentSpace().fit, be.datasets.latent_space(ties // 10, 20)[0], engine=be.SVI(40), **SHORT)


def blocks(ties, rng):
    network, _ = be.datasets.lfr(ties // 10, 0.3, sizes=(ties // 300, ties // 150))
    return partial(be.BlockModel(20).fit, network, engine=be.Gibbs(20), **SHORT)


def topics(tokens, rng):
    words = rng.dirichlet(np.full(5000, 0.02), 20)
    texts = [rng.choice(5000, 100, p=shares @ words) for shares in rng.dirichlet(np.full(20, 0.2), tokens // 100)]
    return partial(
        be.LDA(20).fit, be.Corpus([[f"w{word}" for word in text] for text in texts]), engine=be.Gibbs(40), **SHORT
    )


def smoother(steps, rng):
    model = be.StateSpace(np.zeros(8), np.eye(8), 0.9 * np.eye(8), np.eye(8), rng.normal(size=(4, 8)), np.eye(4))
    series = np.where(rng.random((steps, 4)) < 0.1, np.nan, rng.normal(size=(steps, 4)))
    return lambda: model.fit(series, **SHORT).states()


def latent_tree(rows, rng):
    table = pd.DataFrame(rng.normal(size=(rows, 8)).cumsum(axis=1) + 3 * rng.integers(3, size=(rows, 1)))
    return partial(be.LatentTree().fit, table, engine=be.Gibbs(40), **SHORT)


JOBS = {
    "LatentSpace, from 100,000 ties": (latent_space, 100_000),
    "BlockModel, from 100,000 ties": (blocks, 100_000),
    "LDA, from 200,000 tokens": (topics, 200_000),
    "StateSpace, from 10,000 steps": (smoother, 10_000),
    "LatentTree, from 10,000 rows": (latent_tree, 10_000),
}


def measure(name):
    warnings.simplefilter("ignore")
    (job, size), rng = JOBS[name], np.random.default_rng(0)
    job(size, rng)()  # loads the compiled code
    return [measured(job(size * multiple, rng))[1:] for multiple in MULTIPLES]


def draw(curves):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for column, (axes, label) in enumerate(
        zip(figure.subplots(1, 2), ("Seconds", "Added peak memory, MB"), strict=True)
    ):
        for name, curve in curves.items():
            (line,) = axes.loglog(MULTIPLES, curve[:, column], "o-", label=None if column else name)
            axes.loglog(MULTIPLES, np.multiply(MULTIPLES, curve[0, column]), ":", color=line.get_color())
        axes.set(xlabel="Size, in multiples of the smallest input", ylabel=label)
        axes.set_xticks(MULTIPLES, map(str, MULTIPLES))
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:,g}")
    figure.suptitle("Dotted lines grow in proportion to the input", fontsize=10)
    figure.legend(loc="outside lower center", ncols=3, fontsize=9, frameon=False)
    figure.savefig(page.DOCS / "scaling.png", dpi=110)


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        curves = dict(zip(JOBS, map(np.array, process.map(measure, JOBS)), strict=True))
    draw(curves)
    rows = [
        {"Job": name}
        | {
            label: f"{page.figure(small)} to {page.figure(large)}"
            for label, small, large in zip(("Seconds", "Added memory, MB"), curve[0], curve[-1], strict=True)
        }
        for name, curve in curves.items()
    ]
    page.write("scaling", page.table(rows))
