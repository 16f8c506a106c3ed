"""Each engine's error in the tie probabilities of the karate club, against a long run of plain NumPyro NUTS.

python benchmarks/reference.py
"""

import warnings
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import plain_numpyro
from arviz_stats.base import array_stats
from common import convergence, random_pairs, show

import bayesembed as be

ENGINES = {"gibbs": be.Gibbs(), "nuts": be.NUTS(), "svi": be.SVI(), "svi, uncorrected": be.SVI(correct=False)}


def errors(scores, reference):
    """Gaps between the means, in Monte Carlo errors and in posterior sds, and what the 90% intervals hold."""
    gap = scores.mean(axis=(0, 1)) - reference.mean(axis=(0, 1))
    noise = np.hypot(*(array_stats.mcse(draws, chain_axis=0, draw_axis=1) for draws in (scores, reference)))
    lower, upper = np.quantile(scores, [0.05, 0.95], axis=(0, 1))
    in_sds = abs(gap) / reference.std(axis=(0, 1))
    return {
        "rms gap / MC error": np.sqrt(np.mean((gap / noise) ** 2)),
        "median gap / sd": np.median(in_sds),
        "worst gap / sd": in_sds.max(),
        "reference mass in 90%": np.mean((lower <= reference) & (reference <= upper)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    network = be.Network(nx.karate_club_graph(), weight=None)
    sources, targets, table = random_pairs(network, 300)
    with ThreadPoolExecutor(2) as pool:
        draws = plain_numpyro.sample(network.adjacency().toarray(), pool, draws=25_000)[0]
    exact = plain_numpyro.tie_probabilities(draws, sources, targets)
    rhat, ess = convergence(exact)
    print(f"The reference has R-hat at most {rhat.max():.4f} and ESS at least {ess.min():,.0f}.")
    fits = {name: be.LatentSpace().fit(network, engine=engine, progress=False) for name, engine in ENGINES.items()}
    show([{"engine": name} | errors(fit.score_draws(table), exact) for name, fit in fits.items()])
