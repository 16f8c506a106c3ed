import re

import numpy as np
import pandas as pd
import pytest

import bayesembed as be


def chain(n):
    ties = pd.DataFrame({"source": np.arange(n - 1), "target": np.arange(1, n)})
    return be.Network(ties, nodes=pd.DataFrame({"age": np.arange(n) % 47}))


def two_modes(rows, columns):
    return be.Network(np.eye(rows, columns), bipartite=True)


@pytest.mark.parametrize(
    ("network", "setting", "engine"),
    [
        (chain(150), {}, be.Gibbs()),
        (chain(151), {}, be.NUTS(warmup=300)),
        (chain(30), {"dim": 4}, be.NUTS(warmup=300)),
        (chain(30), {"dim": "auto"}, be.NUTS(target_accept=0.95)),
        (chain(300), {"clusters": 3}, be.NUTS(target_accept=0.9)),
        (chain(601), {}, be.SVI()),
        (chain(9000), {"dim": 8}, be.SVI(steps=600, max_draws=100)),
        (two_modes(40, 1000), {}, be.NUTS(warmup=300)),
        (two_modes(520, 520), {}, be.SVI()),
    ],
)
def test_the_default_engine_follows_the_pairs_and_the_settings(network, setting, engine):
    assert be.LatentSpace(**setting).bind(network).default_engine() == engine


@pytest.mark.parametrize(
    ("n", "dim", "engine", "message"),
    [
        (1001, 2, "gibbs", r"up to 1,000 nodes.*has 1,001 nodes.*Use engine='nuts' or engine='svi'\."),
        (10_001, 2, "nuts", r"up to 10,000 nodes.*Use engine='svi'\."),
        (400_000, 64, "auto", "16 GB.*k-core, or fewer dimensions"),
        (400_000, 64, "point", "The point engine.*k-core"),
    ],
)
def test_too_large_a_network_is_refused_with_its_memory_and_a_way_out(n, dim, engine, message):
    with pytest.raises(be.DataError, match=message) as refusal:
        be.LatentSpace(dim).fit(chain(n), engine=engine)
    gigabytes = float(re.search(r"need about ([\d.]+) GB", str(refusal.value))[1])
    assert (gigabytes > 16) == (dim == 64)
