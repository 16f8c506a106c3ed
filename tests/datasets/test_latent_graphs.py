import numpy as np
import pandas as pd
import pytest

import bayesembed as be


@pytest.mark.parametrize(("degree", "options"), [(5, {}), (150, {"directed": True, "dim": 3, "position_scale": 6})])
def test_the_network_follows_its_truth_and_has_the_wanted_degree(degree, options):
    n = 300
    network, truth = be.datasets.latent_space(n, degree, **options)
    sources, targets = np.indices((n, n)).reshape(2, -1)
    chances, tied = truth.score(pd.DataFrame({"source": sources, "target": targets})), network.adjacency().toarray()
    assert network.directed == options.get("directed", False)
    assert chances.sum() / n == pytest.approx(degree, rel=0.02)
    for part in np.array_split(np.argsort(chances), 2):
        assert abs(tied.ravel()[part].sum() - chances[part].sum()) < 4 * np.sqrt(2 * chances[part].sum()) + 2
    assert truth.values["position"][:, :2].std() == pytest.approx(options.get("position_scale", 2), rel=0.12)


def test_the_seed_decides_the_network():
    first, again, other = (be.datasets.latent_space(300, seed=seed)[0].pairs.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((1,), "`n`"), ((10, 9), "`mean_degree`"), ((10**7,), "At most"), ((10**6, 500), "At most")],
)
def test_impossible_sizes_are_refused(arguments, message):
    with pytest.raises(be.DataError, match=message):
        be.datasets.latent_space(*arguments)
