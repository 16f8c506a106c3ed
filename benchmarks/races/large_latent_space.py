"""The race of latent_space.py on networks for which the peers' usual runs would take hours, so theirs are short."""

import bayesembed as be
from races.latent_space import race


def races(data):
    for nodes, steps in ((500, 200), (2000, 80)):
        yield race(f"simulated, {nodes:,}", be.datasets.latent_space(nodes, 15)[0], 2, steps)
