import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def make_points():
    def make(n, ids=None):
        rng = np.random.default_rng(0)
        columns = {"corr": rng.uniform(-0.9, 0.9, n)}
        for axis in range(2):
            columns |= {f"mean_{axis}": rng.normal(0, 3, n), f"sd_{axis}": rng.uniform(0.4, 2.5, n)}
        return pd.DataFrame(columns, index=ids or [f"node {row}" for row in range(n)])

    return make


@pytest.fixture
def ranking_table():
    columns = ["mean", "sd", "lower", "upper", "rank_median", "rank_lower", "rank_upper", "p_top_k"]
    return pd.DataFrame([[0.8, 0.1, 0.6, 0.9, 1, 1, 1, 0.999], [0.3, 0.1, 0.1, 0.5, 2.5, 2, 1200, 0.4]], None, columns)


@pytest.fixture(scope="session")
def odd_labels():
    """Each would be markup, mathematics or code somewhere."""
    return [
        '</script><img src=x onerror="window.hacked=1">',
        "<!--<script>",
        "$x^2$",
        r"\(x\)",
        r"$\bad{$",
        "\"Q\" & 'q' `${1}` {{ 2 }}",
        "__proto__",
        "👩\u200d🔬 Zoë",
        "שלום עולם",
        "東京",
    ]
