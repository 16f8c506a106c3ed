"""The engines under each setting of the model, against importance sampling that shares no code with them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesembed as be
from bayesembed.numerics.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")

NAN = np.nan
PATH = [[0, 1, 0, 0], [1, 0, 1, NAN], [0, 1, 0, 1], [0, NAN, 1, 0]]
TWO_PAIRS = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
ARCS = [[0, 1, 1, NAN], [1, 0, 0, NAN], [NAN, 0, 0, NAN], [0, NAN, 1, 0]]  # pairs half missing, and one wholly
TWO_MODES = [[1, 1, 0], [0, 1, NAN], [0, 0, 0]]
RATINGS = [[0, 9, 2, 0], [9, 0, 1, 0], [2, 1, 0, 3], [0, 0, 3, 0]]
SIGNS = [[0, 1, 1, -1], [1, 0, 0, -1], [1, 0, 0, NAN], [-1, -1, NAN, 0]]
CASES = {
    "covariates": (PATH, {"formula": "node(year) + match(team) + absdiff(year) + pair(miles)"}),
    "reciprocity": (ARCS, {}),
    "directed covariates": (ARCS, {"formula": "sender(year) + receiver(year) + pair(miles)"}),
    "inner": (PATH, {"kernel": "inner"}),
    "bipartite": (TWO_MODES, {"formula": "sender(year) + receiver(year) + match(team)"}),
    "ratings": (RATINGS, {"family": "ordinal"}),
    "signs": (SIGNS, {"family": "ordinal"}),
    "clusters": (TWO_PAIRS, {"clusters": 2}),
    "inner clusters": (TWO_PAIRS, {"clusters": 3, "dim": 3, "kernel": "inner"}),
    "auto": (TWO_PAIRS, {"dim": "auto"}),
}
YEAR, TEAM = np.array([1971, 1975, 1980, 1992, 1999, 1984]), np.array([*"aababb"])
MILES = 100.0 * np.array([[0, 1, 0, 7], [3, 0, 0, 5], [0, 2, 0, 0], [6, 0, 1, 0]])


class Oracle:
    """The model as its documentation states it, for one tiny network."""

    def __init__(self, matrix, settings):
        self.settings, self.bipartite, self.directed = settings, matrix is TWO_MODES, matrix is ARCS
        self.matrix = matrix = np.array(matrix, float)
        self.n = n = sum(matrix.shape) if self.bipartite else len(matrix)
        possible = ~np.eye(n, dtype=bool) if self.directed else ~np.tri(n, dtype=bool)
        i, j = np.nonzero(np.ones(matrix.shape) if self.bipartite else possible)
        self.y, self.i, self.j = matrix[i, j], i, j + self.bipartite * len(matrix)
        self.miles = MILES if self.directed else MILES + MILES.T

    def network(self):
        nodes = pd.DataFrame({"year": YEAR, "team": TEAM})[: self.n]
        if self.bipartite:
            matrix = pd.DataFrame(self.matrix, columns=np.unique(self.j))
            return be.Network(matrix, nodes=nodes, bipartite=True)
        return be.Network(self.matrix, nodes=nodes, pair_attributes={"miles": self.miles})

    def covariate(self, term):
        i, j = self.i, self.j
        if term == "pair(miles)":
            return self.miles[i, j]
        return {
            "node(year)": YEAR[i] + YEAR[j],
            "sender(year)": YEAR[i],
            "receiver(year)": YEAR[j],
            "absdiff(year)": abs(YEAR[i] - YEAR[j]),
            "match(team)": 1 * (TEAM[i] == TEAM[j]),
        }[term]

    def draw_positions(self, size, rng):
        dim, clusters = self.settings.get("dim", 2), self.settings.get("clusters")
        x = {"position_scale": rng.gamma(2, 1, size)}
        scales = x["position_scale"][:, None]
        if dim == "auto":
            dim, x["axis_scale"] = 8, rng.gamma(0.5, 1, (size, 7))
            scales = np.hstack([scales, x["axis_scale"]])
        taper = np.sqrt([1, 1, *(2 / k for k in range(3, dim + 1))])
        offsets = taper * rng.normal(size=(size, self.n, dim))
        if not clusters:
            return x | {"position": scales[:, None] * offsets}
        centres = scales[:, None] * taper * rng.normal(size=(size, clusters, dim))
        shares, widths = rng.dirichlet([3] * clusters, size), rng.gamma(3, 1 / 4, (size, clusters))
        homes = np.arange(size)[:, None], (rng.random((size, self.n, 1)) > shares.cumsum(axis=1)[:, None]).sum(axis=2)
        position = centres[homes] + widths[homes][..., None] * offsets
        return x | {"position": position, "cluster_centre": centres, "cluster_mass": shares, "cluster_scale": widths}

    def draw_prior(self, size, rng):
        """The unknowns, and each pair's affinity."""
        x = self.draw_positions(size, rng) | {"intercept": rng.normal(0, 3, size)}
        here, there = x["position"][:, self.i], x["position"][:, self.j]
        affinity = (here * there).sum(-1) if "kernel" in self.settings else -np.linalg.norm(here - there, axis=-1)

        names = ["source", "target"] if self.bipartite else ["sender", "receiver"] if self.directed else ["popularity"]
        x |= {f"{name}_scale": rng.gamma(2, 1 / 2, size) for name in names}
        effects = [x[f"{name}_scale"][:, None] * rng.normal(size=(size, self.n)) for name in names]
        affinity += effects[0][:, self.i] + effects[-1][:, self.j]

        if "formula" in self.settings:
            columns = np.array([self.covariate(term) for term in self.settings["formula"].split(" + ")])
            units = np.where(columns.max(axis=1) == 1, 1, 2 * columns.std(axis=1))
            x["coefficient"] = rng.normal(0, 2.5 / units, (size, len(units)))
            x["intercept"] -= x["coefficient"] @ columns.mean(axis=1)
            affinity += x["coefficient"] @ columns
        return x, affinity + x["intercept"][:, None]

    def weigh(self, size, rng):
        """Draws from the prior, their scores by kind, and their likelihoods."""
        x, affinity = self.draw_prior(size, rng)
        if self.directed:
            x["reciprocity"] = rng.normal(0, 2.5, size)
            return x, *self.weigh_dyads(affinity, x["reciprocity"][:, None])
        y, chance = self.y, expit(affinity)
        if np.nanmin(y) < 0:
            x["level_gap"] = rng.gamma(2, 1 / 1.5, (size, 1))
            mean, likelihood = weigh_levels(y, np.array([-1, 0, 1]), affinity, x["level_gap"])
            return x, {None: mean}, likelihood
        likelihood = chance[:, y > 0].prod(axis=1) * (1 - chance[:, y == 0]).prod(axis=1)
        if "family" not in self.settings:
            return x, {None: chance}, likelihood
        levels = np.unique(y[y > 0])
        x["level_gap"] = rng.gamma(2, 1 / 1.5, (size, len(levels) - 2))
        x["weight_intercept"], x["weight_slope"] = rng.normal(0, 2.5, size), rng.gamma(2, 1 / 4, size)
        location = x["weight_intercept"][:, None] + x["weight_slope"][:, None] * affinity
        mean, of_levels = weigh_levels(y, levels, location, x["level_gap"])
        return x, {None: chance, "weight": chance * mean}, likelihood * of_levels

    def weigh_dyads(self, out, reciprocity):
        """Each ordered pair has a table of its own tie against the tie back."""
        opposite = np.lexsort([self.i, self.j])
        back = out[:, opposite]
        table = np.exp([[0 * out, back], [out, out + back + reciprocity]])
        table /= table.sum(axis=(0, 1))
        agrees = np.array([self.y != 1, self.y != 0])[:, None]
        given_back = (table * agrees[..., opposite]).sum(axis=1)
        likelihood = (given_back * agrees).sum(axis=0)[:, self.i < self.j].prod(axis=1)
        conditional = given_back[1] / given_back.sum(axis=0)
        usual = np.where(np.isnan(self.y), conditional, table[1].sum(axis=0))
        return {None: usual, "conditional": conditional}, likelihood


def weigh_levels(y, levels, location, gaps):
    """The mean level of each pair, and the likelihood of the pairs that have a level."""
    cuts = np.vstack([np.zeros(len(gaps)), gaps.T]).cumsum(axis=0)[..., None]
    chances = np.diff(expit(cuts - location), axis=0, prepend=0, append=1)
    likelihood = np.prod([chances[k][:, y == level].prod(axis=1) for k, level in enumerate(levels)], axis=0)
    return np.tensordot(levels, chances, 1), likelihood


def quantities(x, scores):
    """A table of numbers that depend neither on the map's turn nor on the clusters' order."""
    position = x["position"]
    found = {f"score {kind}": values for kind, values in scores.items()}
    found["log distance"] = np.log(np.linalg.norm(position[:, 1:] - position[:, :1], axis=-1))
    found |= {site: x[site] for site in ("intercept", "coefficient", "reciprocity", "weight_intercept") if site in x}
    found |= {f"log {site}": np.log(x[site]) for site in x if site.endswith(("scale", "gap", "slope"))}
    if "cluster_centre" in x:
        gaps = np.linalg.norm(x["cluster_centre"] - position[:, :1], axis=-1)
        nearest_first = np.arange(len(gaps))[:, None], gaps.argsort(axis=1)
        found["log cluster_scale"] = found["log cluster_scale"][nearest_first]
        found["share"] = (x["cluster_mass"] / x["cluster_mass"].sum(axis=1, keepdims=True))[nearest_first]
        found["log distance to centre"] = np.log(gaps[nearest_first])
    return pd.concat({name: pd.DataFrame(values) for name, values in found.items()}, axis=1).sort_index(axis=1)


def with_spreads(table, centres):
    """A faulty move can leave the means right."""
    return pd.concat({"mean": table, "spread": (table - centres).abs()}, axis=1)


def weigh_prior_draws(oracle, batches, size=50_000):
    """Light draws are dropped at random, and those that stay take their weight."""
    rng, tables, weights = np.random.default_rng(0), [], []
    for _ in range(batches):
        x, scores, likelihood = oracle.weigh(size, rng)
        kept = likelihood > (light := 3 * likelihood.mean()) * rng.random(size)
        tables.append(quantities(*({name: values[kept] for name, values in part.items()} for part in (x, scores))))
        weights.append(likelihood[kept].clip(light))
    return list(x), list(scores), pd.concat(tables), np.concatenate(weights) / np.concatenate(weights).sum()


def assert_engines_match(case, batches, runs):
    oracle = Oracle(*CASES[case])
    sites, kinds, weighed, shares = weigh_prior_draws(oracle, batches)
    assert 1 / (shares @ shares) > 200 * batches
    centres = shares @ weighed
    weighed = with_spreads(weighed, centres)
    exact = shares @ weighed
    exact_error = np.sqrt(shares**2 @ (weighed - exact) ** 2)

    pairs = pd.DataFrame({"source": oracle.i, "target": oracle.j})
    for engine, draws, allowance in runs:
        fit = be.LatentSpace(**oracle.settings).fit(oracle.network(), engine=engine, draws=draws, progress=False)
        drawn = {site: np.concatenate(fit.idata.posterior[site].values) for site in sites}
        scored = {kind: np.concatenate(fit.score_draws(pairs, kind=kind)) for kind in kinds}
        values = with_spreads(quantities(drawn, scored), centres)
        ess = rhat_and_ess(values.to_numpy().reshape(4, draws, -1))[1]
        gaps, error = (values.mean() - exact).abs(), np.hypot(values.std() / np.sqrt(ess), exact_error)
        assert ess.min() > 100 or allowance, engine
        assert (gaps < 4.5 * error + allowance * values.std()).all(), (engine, (gaps / error).nlargest(5))


@pytest.mark.parametrize("case", ["directed covariates", "inner", "bipartite", "ratings", "signs", "clusters"])
def test_gibbs_matches_importance_sampling(case):
    assert_engines_match(case, 3, [("gibbs", 1500, 0)])


@pytest.mark.system
def test_nuts_matches_importance_sampling():
    assert_engines_match("auto", 2, [(be.NUTS(warmup=200, target_accept=0.9), 400, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_long_runs_of_all_engines_match_importance_sampling(case):
    runs = [("gibbs", 8000, 0), (be.NUTS(target_accept=0.95), 2500, 0), ("svi", 600, 0.1)]
    assert_engines_match(case, 20, runs)
