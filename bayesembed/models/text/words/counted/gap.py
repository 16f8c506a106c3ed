"""How far a matrix falls short of the best value of skip-gram's objective."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesembed.numerics.arrays import Floats, Singles, blocks

_EXACT_CONTEXTS = 2000  # the most frequent; as many again stand for the rest
_CELLS_AT_ONCE = 2**22


def skip_gram_gap(
    counts: sparse.csr_array, contexts: Floats, words: Floats, matrix: sparse.csr_array, directions: Singles | None
) -> pd.DataFrame:
    """A cell with the score x adds `count log sigmoid(x) + noise log sigmoid(-x)`, where noise is `contexts * words`.

    Scores are the `matrix`, or its rows' projections on the `directions`. Unseen pairs add 0 at the optimum.
    """
    left: Any = None if directions is None else matrix @ directions
    sums = np.zeros(4)
    for part in blocks(len(contexts), max(1, _CELLS_AT_ONCE // len(words))):
        cells = counts[part].tocoo()
        noise = contexts[part][cells.row] * words[cells.col]
        best = np.log(cells.data / noise)
        x = best.clip(0) if directions is None else (left[part] @ directions.T)[cells.coords]
        sums += [
            cells.data @ _softplus(-best) + noise @ _softplus(best),
            cells.data @ _softplus(-x),
            noise @ _softplus(x),
            noise.sum(),
        ]
    optimum, real, seen_noise, seen = sums
    if directions is None:
        all_noise = seen_noise + np.log(2) * (contexts.sum() * words.sum() - seen)
    else:
        all_noise = _expected_noise(contexts, words, left, directions)
    table = pd.DataFrame({"objective": [-real - all_noise, -real - seen_noise], "optimum": -optimum})
    return table.assign(gap=table["objective"] / -optimum - 1).set_axis(pd.Index(["all", "seen"], name="pairs"))


def _expected_noise(contexts: Floats, words: Floats, left: Singles, right: Singles) -> float:
    firsts = np.arange(len(contexts))
    firsts = np.r_[firsts[:_EXACT_CONTEXTS], firsts[_EXACT_CONTEXTS :: max(len(firsts) // _EXACT_CONTEXTS - 1, 1)]]
    shares, parts = np.add.reduceat(contexts, firsts), blocks(len(firsts), max(1, _CELLS_AT_ONCE // len(words)))
    return sum(float(shares[part] @ _softplus(left[firsts[part]] @ right.T) @ words) for part in parts)


def _softplus(x: Floats) -> Floats:
    return np.logaddexp(0, x)
