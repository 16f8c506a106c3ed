import warnings

import numpy as np
import pandas as pd
import pytest

import bayesembed as be


@pytest.fixture(scope="session")
def office():
    """Eight people in two teams. Tax mail goes to a neighbour in the sender's own team, and parks mail across."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(240):
        sender, subject = rng.integers(8), rng.choice(["tax", "parks"])
        recipient = sender ^ 1 if subject == "tax" else (sender + 4) % 8
        rows.append((f"p{sender}", f"p{recipient}", " ".join(f"{subject}{k}" for k in rng.integers(10, size=6))))
    rows += [("p0", "reader", ""), ("p1", "p1", "tax1 secretword")]
    people = pd.DataFrame({"team": [*"aaaabbbb", None]}, index=[*(f"p{k}" for k in range(8)), "reader"])
    return be.Messages(pd.DataFrame(rows, columns=["sender", "recipients", "text"]), people=people)


@pytest.fixture(scope="session")
def short_fit():
    def fit(model, data, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", be.ConvergenceWarning)
            return model.fit(
                data, **{"engine": be.Gibbs(warmup=300, thin=2), "draws": 100, "progress": False} | options
            )

    return fit
