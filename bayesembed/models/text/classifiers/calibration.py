"""One scale, and a shift for each label, that make log odds right on texts which their network never saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from bayesembed.deferred import optimize
from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.classifiers.training import Positions
from bayesembed.numerics.arrays import Floats

_LOG_SCALE_SD, _SHIFT_SD = 1.0, 2.0  # of their normal priors
_FEW_TEXTS = 500


@dataclass(frozen=True)
class Calibration:
    """The best `log(scale), *shifts`, and a root of their covariance from the curvature there."""

    best: Floats
    root: Floats
    excess: Callable[[Floats], float] | None = None  # of a point's loss over the best, in nats, if texts are few

    @classmethod
    def of(cls, logits: Floats, labels: Positions) -> Self:
        logits = logits - logits.mean(axis=1, keepdims=True)
        precision = np.r_[_LOG_SCALE_SD, np.full(logits.shape[1], _SHIFT_SD)] ** -2
        observed = np.arange(len(labels)), labels

        def loss(point: Floats) -> tuple[float, Floats]:
            scaled = np.exp(point[0]) * logits
            logs = log_softmax(scaled + point[1:], axis=1)
            errors = np.exp(logs)
            errors[observed] -= 1
            slope = np.r_[np.vdot(errors, scaled), errors.sum(axis=0)] + precision * point
            return (precision @ point**2 / 2 - logs[observed].sum()) / len(labels), slope / len(labels)

        bounds = [(-20, 20)] * len(precision)
        best = optimize.minimize(loss, 0 * precision, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-9).x
        scaled = np.exp(best[0]) * logits
        chances = softmax(scaled + best[1:], axis=1)
        centred = scaled - (chances * scaled).sum(axis=1, keepdims=True)
        curvature = np.diag(precision + np.r_[np.vdot(chances, centred**2), chances.sum(axis=0)])
        curvature[0, 1:] = curvature[1:, 0] = (chances * centred).sum(axis=0)
        curvature[1:, 1:] -= chances.T @ chances
        root, least = np.linalg.cholesky(np.linalg.inv(curvature)), loss(best)[0]
        return cls(best, root, (lambda x: len(labels) * (loss(x)[0] - least)) if len(labels) <= _FEW_TEXTS else None)

    def draw(self, rng: Generator) -> Floats:
        """Where no text is mislabelled the loss is flat at the best, and a normal draw may land far up its wall."""
        noise = rng.standard_normal(len(self.best))
        step = self.root @ noise
        while self.excess and self.excess(self.best + step) > noise @ noise:  # twice what the curvature foretells
            step *= 0.8
        return self.best + step


@dataclass(frozen=True)
class Blend:
    """A search for the engines: how the networks' log odds are combined, in the data or in a replicate of them.

    Each network left out one fold. To first order, giving the folds random weights therefore gives the networks
    random weights, with the variance of the jackknife, and a replicate needs no training.
    """

    calibration: Calibration
    folds: int
    spread: float = 0  # as a share of the jackknife's, and 0 for the data themselves

    def best(self, rng: Generator) -> tuple[float, Arrays]:
        point, blend = self.calibration.best, np.full(self.folds, 1 / self.folds)
        if self.spread:
            noise = rng.standard_normal(self.folds)
            blend += self.spread * np.sqrt(1 - 1 / self.folds) * (noise - noise.mean())
            point = self.calibration.draw(rng)
        return 0.0, {"scale": np.exp(point[:1]), "shift": point[None, 1:], "blend": blend[None]}
