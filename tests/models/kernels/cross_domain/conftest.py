import numpy as np
import pandas as pd
import pytest

import bayesembed as be


@pytest.fixture(scope="session")
def translations():
    """Texts in two languages, in which `t7` means `s7`. Some of a target's words are replaced at random."""

    def make(n, seed=0, words=40, noise=0.4):
        rng, chances = np.random.default_rng(seed), 1 / np.arange(5, words + 5)
        source, stray = rng.choice(words, (2, n, 6), p=chances / chances.sum())
        target = np.where(rng.random(source.shape) < noise, stray, source)
        sides = {"source": source, "target": target}
        return pd.DataFrame({side: [" ".join(f"{side[0]}{w}" for w in row) for row in x] for side, x in sides.items()})

    return make


@pytest.fixture(scope="session")
def fit(translations):
    return be.CrossDomain(weights="rarity").fit(translations(403), progress=False)


@pytest.fixture(scope="session")
def crossed():
    return lambda pairs: pairs[["source"]].merge(pairs[["target"]], how="cross")
