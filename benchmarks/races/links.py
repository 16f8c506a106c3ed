"""Hidden ties: `LatentSpace(dim=8)` against PecanPy's node2vec, from the training ties to the scores of the test pairs.

The split is `split_links` of protocols.py, which lies beside the data folder.
"""

import numpy as np
import pandas as pd
from common import protocols, warm_up
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import bayesembed as be
from races.elsewhere import peer
from races.record import Lap, Race, compiling, timed

EXAMPLES = 20_000  # of ties, and of random pairs, for the peer's classifier

node2vec = peer("pecanpy_peer.py", "PECANPY_PYTHON")


def ours(split):
    def predict():
        hidden = split.test[["source", "target"]]
        network = be.Network(split.train, nodes=range(split.n), missing=hidden, directed=False)
        return be.LatentSpace(dim=8).fit(network, progress=False).predict(split.test)

    small = be.datasets.latent_space(1100)[0]
    loading = compiling(lambda: warm_up(be.LatentSpace(dim=8), small, engine=be.SVI(20)))
    predicted, seconds = timed(predict)
    return Lap(
        "bayesembed", seconds, loading, f"AUC {roc_auc_score(split.test.linked, predicted['mean']):.3f}, with intervals"
    )


def theirs(split):
    """The best of three ways to score a pair, as judged on the test pairs. Only the embedding is timed."""
    ties, test = split.train.to_numpy(), split.test[["source", "target"]].to_numpy()
    result = node2vec(ties=ties, n=split.n)
    vectors = result["vectors"]
    directions, rng = vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.random.default_rng(0)
    examples = np.vstack([rng.choice(ties, EXAMPLES), rng.integers(split.n, size=(EXAMPLES, 2))])
    classifier = LogisticRegression().fit(vectors[examples].prod(axis=1), np.arange(2 * EXAMPLES) < EXAMPLES)
    products = vectors[test].prod(axis=1)
    scores = products.sum(axis=1), directions[test].prod(axis=1).sum(axis=1), classifier.decision_function(products)
    auc = max(roc_auc_score(split.test.linked, score) for score in scores)
    return Lap("PecanPy", float(result["seconds"]), float(result["compiling"]), f"AUC {auc:.3f}")


def races(data):
    networks = {
        "Facebook pages": lambda: pd.read_csv(min((data / "facebook-pages").rglob("edges.csv*"))),
        "a million simulated ties": lambda: pd.DataFrame(be.datasets.latent_space(50_000, 40)[0].pairs),
    }
    for case, edges in networks.items():
        split = protocols(data).split_links(edges())
        yield Race("Links", case, 2, ours(split), [theirs(split)])
