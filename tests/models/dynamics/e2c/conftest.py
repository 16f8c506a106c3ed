import warnings

import numpy as np
import pytest

import bayesembed as be


class Blob:
    """A soft spot on 12 x 12 pixels, between walls. An action moves it by up to a pixel each way, and it slips."""

    walls, slip = (2.0, 9.0), 0.05

    def draw(self, places):
        gaps = np.moveaxis(np.indices((12, 12)), 0, -1) - np.asarray(places)[..., None, None, :]
        return np.exp(-(gaps**2).sum(axis=-1) / 4.5)

    def follow(self, start, actions, rng):
        """The places from the start on. Steps lie along the last axis but one."""
        places = [np.asarray(start, float)]
        for action in np.moveaxis(actions, -2, 0):
            places.append((places[-1] + action + rng.normal(0, self.slip, action.shape)).clip(*self.walls))
        return np.stack(places, axis=-2)

    def runs(self, count, steps, seed):
        rng = np.random.default_rng(seed)
        actions = rng.uniform(-1, 1, (count, steps, 2))
        return self.follow(rng.uniform(*self.walls, (count, 2)), actions, rng), actions

    def transitions(self, count=60, steps=10, seed=0):
        places, actions = self.runs(count, steps, seed)
        before, after, actions = (x.reshape(-1, 2) for x in (places[:, :-1], places[:, 1:], actions))
        return be.Transitions(self.draw(before), actions, self.draw(after), low=-1, high=1, state=before)


@pytest.fixture(scope="session")
def blob():
    return Blob()


@pytest.fixture(scope="session")
def fit(blob):
    return be.E2C().fit(blob.transitions(), engine=be.SVI(steps=250), chains=2, progress=False)


@pytest.fixture(scope="session")
def brief_fit():
    """Too few steps to learn anything."""

    def fit(data, model=None, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", be.ConvergenceWarning)
            defaults = {"engine": be.SVI(steps=20), "chains": 1, "draws": 20, "progress": False}
            return (model or be.E2C()).fit(data, **defaults | options)

    return fit
