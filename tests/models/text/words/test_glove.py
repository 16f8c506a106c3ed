import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import optimize, stats

import bayesembed as be
from bayesembed.deferred import jax
from bayesembed.models.text.words.least_squares import BIAS, descend
from bayesembed.models.text.words.parts import Part

QUIET = {"progress": False, "threads": 1}


def zipf_texts(n_texts, n_words):
    chances = 1 / np.arange(5, n_words + 5)
    words = np.random.default_rng(0).choice(n_words, (n_texts, 20), p=chances / chances.sum())
    return [[f"w{word}" for word in text] for text in words]


def test_cells_hold_the_papers_counts_and_weights():
    problem = be.GloVe(2, window=2, min_count=1, x_max=2, noise=0.5).bind([list("abab"), list("ac")])
    found = np.column_stack(problem.cells(Part.whole(problem.corpus)))
    counts = {(0, 0): 1, (0, 1): 3, (0, 2): 1, (1, 0): 3, (1, 1): 1, (2, 0): 1}
    expected = [(i, 3 + j, np.log(x), 4 * min(x / 2, 1) ** 0.75) for (i, j), x in counts.items()]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.system
def test_the_compiled_loop_climbs_the_programs_density_to_its_mode():
    model = be.GloVe(2, epochs=3000, scale=0.1)
    problem = model.bind(model.simulate(zipf_texts(200, 15))[0])
    trainer, rng = problem.trainer(Part.whole(problem.corpus), 1), np.random.default_rng(0)
    state = trainer.start(rng)

    def position():
        return np.column_stack([state["vectors"][:, :2], state["extras"][:, BIAS]]).astype(float).ravel()

    def by_program(flat):
        table = flat.reshape(-1, 3)
        return -log_density(problem.program, (), {}, {"rows": table[:, :2], "biases": table[:, 2]})[0]

    def by_loop():
        prior = ((position().reshape(-1, 3) / [0.1, 0.1, 10]) ** 2).sum() / 2
        return descend(*trainer.cells, state["vectors"], state["extras"], np.float32(0)) + prior

    with jax.enable_x64(True):
        loss = jax.jit(jax.value_and_grad(by_program))
        first = float(loss(position())[0]), by_loop()
        for step in range(trainer.steps):
            trainer.advance(state, step, rng)
        last = float(loss(position())[0])
        best = optimize.minimize(lambda x: tuple(map(np.array, loss(x))), position(), jac=True, method="L-BFGS-B")
    assert first[0] - last == pytest.approx(first[1] - by_loop(), rel=1e-5)
    assert last - best.fun < 0.5  # nats, where a posterior draw would be 45 from the mode


@pytest.mark.system
def test_it_recovers_simulated_cosines_whatever_the_chains_and_threads():
    model = be.GloVe(4)
    corpus, truth = model.simulate(zipf_texts(4000, 60))
    pairs = pd.DataFrame(np.random.default_rng(0).choice(corpus.vocabulary, (300, 2)), columns=["word", "other"])
    fit = model.fit(corpus, **QUIET)
    assert fit.diagnostics.ok
    assert stats.pearsonr(fit.predict(pairs)["mean"], truth.score(pairs)).statistic > 0.95
    point = model.fit(corpus, engine="point", chains=3, threads=2, progress=False)
    pd.testing.assert_frame_equal(point.vectors(), fit.vectors())


@pytest.mark.system
def test_intervals_cover_the_true_cosines_of_rare_words_only_without_the_trend():
    rng, shares = np.random.default_rng(0), {True: [], False: []}
    for seed in range(3):
        corpus, truth = be.GloVe(8).simulate(zipf_texts(3000, 700), seed)
        pairs = pd.DataFrame(rng.choice(corpus.vocabulary[350:], (500, 2)), columns=["word", "other"])
        pairs = pairs.query("word != other")
        for detrend, found in shares.items():
            table = be.GloVe(8, epochs=20, detrend=detrend).fit(corpus, **QUIET).predict(pairs)
            found.append(np.mean((table["lower"] <= truth.score(pairs)) & (truth.score(pairs) <= table["upper"])))
    assert abs(np.mean(shares[True]) - 0.9) < 0.05
    assert np.mean(shares[False]) < 0.8


@pytest.mark.parametrize("setting", [{"x_max": 0}, {"noise": -1}, {"epochs": 0.5}])
def test_bad_settings_are_named(setting):
    with pytest.raises(be.DataError, match=next(iter(setting))):
        be.GloVe(**setting)
