from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import bayesembed as be
from bayesembed.inference import driver
from bayesembed.inference.engine import Batch, Engine, Target
from bayesembed.models.base import Model, Truth
from bayesembed.posterior.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Means(Model):
    """Standard normal means, each seen once with standard normal noise. The posterior is N(data / 2, 1 / 2)."""

    refuses_above: float = np.inf
    engines = ("exact",)

    def bind(self, data):
        if data[0] > self.refuses_above:
            raise be.DataError("The first value is too large.")
        return MeansProblem(self, data)

    def from_dataset(self, dataset): ...

    def simulate(self, like, seed=0):
        means, noise = np.random.default_rng(seed).normal(size=(2, len(like)))
        return means + noise, Truth(self.bind(like), {"mean": means})


@dataclass
class MeansProblem(Problem):
    model: Means
    data: np.ndarray

    def target(self):
        return Target(None, {"data": self.data})

    def default_engine(self):
        return Normal()

    def identified(self, sites):
        return sites | {"is positive": (sites["mean"][..., 0] > 0).astype(int), "constant": sites["mean"] * 0}

    def log_likelihood(self, draws, data):
        return pd.RangeIndex(len(data)), lambda rows: -((data - draws["mean"])[:, rows] ** 2) / 2

    def statistics(self):
        return {"spread": np.std, "mean": np.mean}

    def describe(self): ...

    def to_dataset(self): ...


@dataclass(frozen=True)
class Normal(Engine):
    """A user's engine, which is exact at its defaults."""

    pull: float = 0.5
    shift: float = 0.0
    sd: float = 0.5**0.5
    complains: bool = False
    max_draws: int = 25
    name, exact = "normal", False

    def sampler(self, target):
        return Draws(self.pull * target.arguments["data"] + self.shift, self.sd)

    def problems(self, states, stats):
        return ["It is unsure."] * self.complains


@dataclass
class Draws:
    centre: np.ndarray
    sd: float
    warmup, instant = 0, True

    def start(self, rng):
        return {}

    def draw(self, state, steps, rng):
        return Batch({"mean": rng.normal(self.centre, self.sd, (len(steps), len(self.centre)))}, {})


def calibrate(engine="auto", model=None, **options):
    return be.calibrate(model or Means(), np.zeros(10), engine=engine, **{"n": 60, "progress": False} | options)


@pytest.fixture(scope="module")
def exact():
    return calibrate(n=150)


def test_an_exact_sampler_passes_and_covers(exact):
    table = exact.table
    assert exact.ok
    assert table.index.tolist() == ["mean", "is positive", "log likelihood"]
    assert (abs(table["coverage"] - 0.9) < 3 * table["se"]).all()
    assert table["se"]["mean"] == pytest.approx((0.09 / 1500) ** 0.5, rel=0.2)
    assert exact.ranks.groupby("quantity")["rank"].count()["mean"] == 1500
    assert "Passed" in repr(exact)


@pytest.mark.parametrize(
    ("engine", "verdict"),
    [
        (Normal(sd=0.5), "too narrow"),
        (Normal(sd=1.0), "too wide"),
        (Normal(shift=0.25), "too high"),
        (Normal(shift=-0.25), "too low"),
    ],
)
def test_a_wrong_sampler_fails_and_is_told_why(engine, verdict):
    result = calibrate(engine)
    assert (result.ok, result.table["verdict"]["mean"]) == (False, verdict)
    assert "Failed: the draws of 'mean'" in repr(result)


def test_only_the_likelihood_exposes_draws_from_the_prior():
    verdicts = calibrate(Normal(pull=0, sd=1)).table["verdict"]
    assert verdicts[["mean", "log likelihood"]].tolist() == ["passes", "too low"]


def test_fits_that_fail_their_diagnostics_count_and_warn_of_nothing(recwarn):
    result = calibrate(Normal(complains=True), n=10)
    assert (result.table["data_sets"]["mean"], result.fits["converged"].sum(), len(recwarn)) == (10, 0, 0)
    assert "10 fits failed the diagnostics" in repr(result)


def test_a_data_set_that_cannot_be_fitted_is_named():
    model = Means(refuses_above=1)
    result = calibrate(model=model, n=20)
    refused = result.fits["error"].dropna().index
    assert refused.tolist() == [seed for seed in result.fits.index if model.simulate([0] * 10, seed)[0][0] > 1]
    assert result.table["data_sets"]["mean"] == 20 - len(refused) < 20
    assert f"The seed {refused[0]} gave: The first value" in repr(result)
    with pytest.raises(ValueError, match="scale < 0") as raised:
        calibrate(Normal(sd=-1))
    assert f"seed={result.fits.index[0]}" in raised.value.__notes__[0]


def test_the_seed_decides_and_the_executor_does_not(exact):
    with ThreadPoolExecutor(2) as pool:
        few = calibrate(n=5, executor=pool).ranks
    pd.testing.assert_frame_equal(few, exact.ranks[: len(few)])
    assert not set(calibrate(n=5, seed=1).fits.index) & set(exact.fits.index)


def test_the_plot_and_the_notebook_view_show_what_fails():
    result = calibrate(Normal(sd=0.3), n=30)
    ax = result.plot().axes[0]
    assert ax.get_title("left") == "mean"
    assert ax.texts[0].get_text().endswith("too narrow")
    assert ax.lines[-1].get_ydata().max() > ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert all(text in result._repr_html_() for text in ("bayesembed-warning", "too narrow", "<img"))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (be.DER(2), {}, "DER has no prior"),
        (be.LatentSpace(), {"engine": "point"}, "no intervals"),
        (be.LatentSpace(), {"n": 1}, "`n` must be"),
        (be.LatentSpace(), {"n": 10**6}, "at most"),
        (be.LatentSpace(), {"prob": 90}, "between 0 and 1"),
        (be.LatentSpace, {}, "takes a model"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        be.calibrate(model, nx.path_graph(4), progress=False, **options)


def test_a_prior_check_follows_the_prior_predictive_distribution():
    check = Means().check_prior(np.full(8, 5.0), n=500)
    assert check.table.loc["mean", ["lower", "upper"]].tolist() == pytest.approx([-0.82, 0.82], abs=0.15)
    assert check.table["p_value"].tolist() == [1, 0]
    assert Means().check_prior(np.zeros(8), {"first": lambda data: data[0]}, n=3).table.index.tolist() == ["first"]
    with pytest.raises(TypeError, match="DER has no prior"):
        be.DER(2).check_prior(nx.path_graph(4))


def test_a_kalman_filter_passes_unless_its_noise_is_wrong():
    class Mistaken(be.StateSpace):
        def simulate(self, like, seed=0):
            return be.StateSpace(0, 1, 0.8, 1, 1, 2).simulate(like, seed)

    right, wrong = (
        be.calibrate(Mistaken(0, 1, 0.8, 1, 1, noise), np.zeros(30), n=10, draws=25, progress=False)
        for noise in (2, 0.5)
    )
    assert (right.ok, wrong.table["verdict"]["state"]) == (True, "too narrow")


def regression(x, y):
    slope = numpyro.sample("slope", dist.Normal())
    with numpyro.plate("row", len(x)):
        numpyro.sample("y", dist.Normal(slope * x), obs=y)


WORDS = [f"w{row % 5} w{row % 7} w{row % 3}" for row in range(20)]
COUNTS = pd.DataFrame(np.argwhere(np.ones((3, 4, 3))), columns=["entity", "feature", "time"]).assign(count=5)
MAIL = pd.DataFrame({"sender": np.arange(20) % 4, "recipients": [[(row + 1) % 4] for row in range(20)], "text": WORDS})
SHORT = be.Gibbs(warmup=20)
SIMULATING = {
    "latent space": (be.LatentSpace(), nx.karate_club_graph(), SHORT, "expected weight"),
    "two modes": (be.BlockModel(2), be.Network(np.eye(5, 4), bipartite=True), SHORT, "probability of a tie"),
    "lda": (be.LDA(2), WORDS, SHORT, "words that share topics"),
    "tpme": (be.TPME(2), MAIL, SHORT, "probability of being a recipient"),
    "dcode": (be.DCODE(), COUNTS, be.Kalman(20, "block"), "its forecast"),
    "state space": (be.StateSpace(0, 1, 0.5, 1, 1, 1), np.arange(9.0), "auto", "state"),
    "tree": (be.LatentTree(3), np.random.default_rng(0).normal(size=(30, 2)), SHORT, "log density"),
    "cross domain": (be.CrossDomain(), list(zip(WORDS, WORDS, strict=True)), be.NUTS(warmup=20), "match score"),
    "program": (be.Program(regression), {"x": np.arange(5.0), "y": np.ones(5)}, be.NUTS(warmup=20), "slope"),
}


@pytest.mark.system
@pytest.mark.parametrize("name", SIMULATING)
def test_every_model_that_simulates_is_calibrated_and_checked(name):
    model, like, engine, quantity = SIMULATING[name]
    result = be.calibrate(model, like, engine=engine, n=2, chains=1, draws=20, progress=False)
    assert result.table["data_sets"][quantity] == 2
    assert result.ranks["rank"].between(0, 1).all()
    check = model.check_prior(like, n=4)
    assert len(check.replicated) == 4
    assert check.replicated.std().max() > 0


@dataclass(frozen=True)
class Timid(be.Gibbs):
    """Each draw goes only half way from the first one."""

    def sampler(self, target):
        sampler = super().sampler(target)
        honest, firsts = sampler.draw, {}

        def draw(state, steps, rng):
            sites = honest(state, steps, rng).sites
            first = firsts.setdefault(id(state), {site: x[0] for site, x in sites.items()})
            return Batch({site: (x + first[site]) / 2 for site, x in sites.items()}, {})

        sampler.draw = draw
        return sampler


@pytest.mark.slow
def test_a_network_sampler_passes_and_a_spoiled_one_fails():
    right, wrong = (
        be.calibrate(be.LatentSpace(), nx.empty_graph(15), engine=engine, n=15, chains=1, draws=400, progress=False)
        for engine in (be.Gibbs(), Timid())
    )
    assert (right.ok, wrong.table["verdict"]["probability of a tie"]) == (True, "too narrow")


def test_ctrl_c_during_a_fit_ends_the_calibration(monkeypatch):
    run = driver.run
    monkeypatch.setattr(driver, "run", lambda *given, **named: replace(run(*given, **named), ending="interrupt"))
    with pytest.raises(KeyboardInterrupt):
        be.calibrate(Means(), np.zeros(3), n=5, progress=False)
