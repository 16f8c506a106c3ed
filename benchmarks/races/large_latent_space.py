"""The race of latent_space.py on 2,000 nodes. NumPyro's usual run would take hours, and even this short one is long."""

import bayesembed as be
from races.latent_space import race


def races(data):
    yield race("simulated, 2,000", be.datasets.latent_space(2000, 15)[0], 2, 80)
