import os
import warnings

import networkx as nx
import pytest

import bayesembed as be


def pytest_configure(config):
    if "not slow" in config.option.markexpr:
        # Quick tests spend longer compiling JAX programs than running them.
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture(scope="session")
def karate():
    return be.LatentSpace().fit(nx.karate_club_graph(), progress=False)


@pytest.fixture(scope="session")
def quick_fit():
    """A short run, for tests that do not need it to converge."""

    def fit(data, model=None, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", be.ConvergenceWarning)
            defaults = {"engine": be.Gibbs(warmup=100), "draws": 100, "progress": False}
            return (model or be.LatentSpace()).fit(data, **defaults | options)

    return fit
