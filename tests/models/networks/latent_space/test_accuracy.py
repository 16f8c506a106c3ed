from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import bayesembed as be
from bayesembed.models.networks.latent_space import accuracy


def test_a_draw_is_found_again_in_the_engines_coordinates():
    model, rng = be.LatentSpace(formula="match(club)", clusters=2), np.random.default_rng(0)
    problem = model.bind(nx.karate_club_graph())
    density = accuracy.EveryPair(problem.data, problem.family, problem.structure, 1)
    position = density.start(rng) + rng.normal(0, 0.3, density.layout.n_unknowns)
    draw = {site: x[0] for site, x in density.sites(position[None]).items()}
    np.testing.assert_allclose(density.position(draw), position, atol=1e-4)


@pytest.mark.parametrize("most_blocks", [3, 0], ids=["every pair", "some nodes"])
def test_exact_draws_pass_and_shrunken_ones_fail(karate, monkeypatch, most_blocks):
    monkeypatch.setattr(accuracy, "_MOST_BLOCKS", most_blocks)
    problem, run = karate._problem, replace(karate._run, engine=be.SVI(300), steps=700)
    assert problem.accuracy(run, np.random.default_rng(0), 1).verdict == "passed"
    aligned = problem.align(run.sites)
    shrunken = {site: (aligned[site] + aligned[site].mean(axis=(0, 1))) / 2 for site in run.sites}
    assert problem.accuracy(replace(run, sites=shrunken), np.random.default_rng(0), 1).verdict == "failed"
