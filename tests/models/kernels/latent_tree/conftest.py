import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t

import bayesembed as be
from bayesembed.models.kernels.latent_tree.columns import Columns
from bayesembed.models.kernels.latent_tree.problem import Arranged
from bayesembed.models.kernels.latent_tree.structure import Tree


@pytest.fixture(scope="session")
def branching():
    """Make a table with gaps on a tree that branches: a group of three, two single columns and a discrete one."""

    def arrange(rows=12, seed=0, missing=0.3):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(max(rows, 30), 6)) * [1, 2, 3, 1, 1, 1]
        values[:, 4] = rng.integers(3, size=len(values))
        columns = Columns.of(values)
        tree = Tree.of([[5], [2, 0, 3], [4], [1]], columns.n_levels, np.array([-1, 0, 1, 1]))
        return Arranged(be.Table(pd.DataFrame(values[:rows]).mask(rng.random((rows, 6)) < missing)), columns, tree)

    return arrange


@pytest.fixture(scope="session")
def enumerated():
    """The density of one row of codes, summed over every setting of the states."""

    def density(tree, draw, row):
        nodes, states = draw["transition"].shape[:2]
        emissions = np.ones((nodes, states))
        for (node, members), state in itertools.product(enumerate(tree.groups), range(states)):
            if not len(seen := members[~np.isnan(row[members])]):
                continue
            if tree.levels[node]:
                emissions[node, state] = draw["level_chances"][node, state, int(row[seen[0]])]
                continue
            root, location = draw["root"][seen, :, state].astype(float), draw["location"][seen, state]
            emissions[node, state] = multivariate_t.pdf(
                row[seen], location, root @ root.T, float(draw["freedom"][node])
            )
        settings = np.array(list(itertools.product(range(states), repeat=nodes)))
        given = np.where(tree.parents < 0, 0, settings[:, tree.parents])
        each = np.arange(nodes)
        return (draw["transition"][each, given, settings] * emissions[each, settings]).prod(axis=1).sum()

    return density
