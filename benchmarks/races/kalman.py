"""Smoothed means and covariances of a linear model, in double precision.

Every model is built beforehand, and only smooths. In the last case we alone also read the data, make a fit with its
draws, and label the result.
"""

import jax
import numpy as np
from dynamax.linear_gaussian_ssm.inference import lgssm_smoother, make_lgssm_params
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

import bayesembed as be
from bayesembed.numerics.filtering import Filtered
from races.record import Lap, Race, compiling, timed

STEPS = 1000


def random_model(n, m, rng):
    """The six settings of a StateSpace."""
    transition = 0.95 * np.linalg.qr(rng.normal(size=(n, n)))[0]
    return np.zeros(n), np.eye(n), transition, 0.1 * np.eye(n), rng.normal(size=(m, n)) / n**0.5, 0.5 * np.eye(m)


def simulated(settings, steps, rng):
    state, _, transition, transition_cov, observation, observation_cov = settings
    states = [state := transition @ state + rng.normal(0, transition_cov.diagonal() ** 0.5) for _ in range(steps)]
    return rng.normal(states @ observation.T, observation_cov.diagonal() ** 0.5)


def ours(settings, data):
    system = be.StateSpace(*settings).bind(data).given({}).filtered.system

    def run():
        filtered = Filtered(system, data)
        return filtered.means(), filtered.covariances()

    return run


def whole_fit(settings, data):
    def run():
        states = be.StateSpace(*settings).fit(data, progress=False).states()
        return states["mean"].to_numpy(), states["cov"].to_numpy()

    return run


def statsmodels(settings, data, univariate):
    mean, cov, *matrices = settings
    named = dict(zip(("transition", "state_cov", "design", "obs_cov"), matrices, strict=True))
    peer = KalmanSmoother(data.shape[1], len(mean), selection=np.eye(len(mean)), **named)
    peer.bind(data.copy())
    peer.initialize_known(mean, cov)
    peer.smoother_output, peer.filter_univariate = SMOOTHER_STATE | SMOOTHER_STATE_COV, univariate

    def run():
        result = peer.smooth(update_representation=False, update_filter=False)
        return result.smoothed_state.T, result.smoothed_state_cov.T

    return run


def dynamax(settings, data):
    with jax.enable_x64(True):
        arguments, smooth = jax.device_put((make_lgssm_params(*settings), data)), jax.jit(lgssm_smoother)

    def run():
        with jax.enable_x64(True):
            result = smooth(*arguments)
            return np.asarray(result.smoothed_means), np.asarray(result.smoothed_covariances)

    return run


def laps(runs, turns):
    """The runs take turns, so that a busy spell slows them all."""
    compiled = [compiling(run) for run in runs.values()]
    seconds = np.median([[timed(run)[1] for run in runs.values()] for _ in range(turns)], axis=0).tolist()
    reference = runs["statsmodels"]()
    gaps = [max(np.abs(a - b).max() for a, b in zip(run(), reference, strict=True)) for run in runs.values()]
    return list(map(Lap, runs, seconds, compiled, [f"{gap:.0e} from statsmodels" if gap else "" for gap in gaps]))


def race(n, m, missing, contestant=ours, remark=""):
    """With a state of `n` numbers, and an observation of `m`."""
    rng = np.random.default_rng(0)
    settings = random_model(n, m, rng)
    observed = np.where(rng.random((STEPS, m)) < missing, np.nan, simulated(settings, STEPS, rng))
    runs = {
        "bayesembed": contestant(settings, observed),
        "statsmodels": statsmodels(settings, observed, univariate=False),
        "statsmodels, univariate": statsmodels(settings, observed, univariate=True),
    }
    if not missing:  # dynamax takes no missing values
        runs["dynamax"] = dynamax(settings, observed)
    first, *peers = laps(runs, turns=400 // n + 1)
    return Race("Kalman smoother", f"{n}/{m}{', gaps' * bool(missing)}{remark}", 2, first, peers)


def races(data):
    for sizes in (4, 2), (64, 32):
        yield race(*sizes, missing=0)
        yield race(*sizes, missing=0.1)
    yield race(4, 2, 0, whole_fit, ", as `fit(y).states()`")
