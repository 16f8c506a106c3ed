"""The density of each step's observation given those of all other steps, in a linear Gaussian system."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayesembed.numerics.arrays import Floats
from bayesembed.numerics.filtering import Filtered


def unseen_log_densities(filtered: Filtered, steps: NDArray[np.integer], values: Floats) -> Floats:
    """Of values at steps that the filter was told were missing."""
    system, (means, covariances) = filtered.system, (filtered.means()[steps], filtered.covariances()[steps])
    observation, offset, root = (
        x[steps % len(x)] for x in (system.observation, system.offset, system.observation_root)
    )
    seen = ~np.isnan(values)
    errors = np.where(seen, values - offset - np.matvec(observation, means), 0)
    precisions = np.linalg.inv(_among(seen, observation @ covariances @ observation.mT + root @ root.mT))
    return _log_density(errors, precisions, seen)


def deleted_log_densities(filters: Sequence[Filtered], values: Floats) -> Floats:
    """By filter and step, for the values that they have seen.

    De Jong's (1989) backward pass gives the diagonal blocks of the precision of all the observations, and its product
    with their errors. It inverts no noise, so that may be singular.
    """
    seen = ~np.isnan(values)
    parts = zip(*(_innovations(each, values, seen) for each in filters), strict=True)
    observation, transition, gain, precision, error = (np.stack(part, axis=1) for part in parts)
    carry, scaled = transition - gain @ observation, np.matvec(precision, error)
    pull, information = np.zeros(transition.shape[1:3]), np.zeros(transition.shape[1:])  # from the later steps
    slopes, curvatures = np.empty_like(error), np.empty_like(precision)
    for t in reversed(range(len(values))):
        slopes[t] = scaled[t] - np.vecmat(pull, gain[t])
        curvatures[t] = precision[t] + gain[t].mT @ information @ gain[t]
        pull = np.vecmat(scaled[t], observation[t]) + np.vecmat(pull, carry[t])
        information = observation[t].mT @ precision[t] @ observation[t] + carry[t].mT @ information @ carry[t]
    return _log_density(np.linalg.solve(curvatures, slopes[..., None])[..., 0], curvatures, seen[:, None]).T


def _innovations(filtered: Filtered, values: Floats, seen: NDArray[np.bool_]) -> tuple[NDArray[np.floating], ...]:
    """By step: the two matrices, the gain, and the precision and error of the forecast."""
    system, shock = filtered.system, filtered.system.transition_root
    means = np.matvec(system.transition, filtered.means(smoothed=False)) + system.drift
    covariances = system.transition @ filtered.covariances(smoothed=False) @ system.transition.mT + shock @ shock.mT
    means = np.concatenate([[system.initial_mean], means[:-1]])
    covariances = np.concatenate([[system.initial_root @ system.initial_root.T], covariances[:-1]])
    observation, noise = system.observation * seen[:, :, None], system.observation_root @ system.observation_root.mT
    precision = np.linalg.inv(_among(seen, observation @ covariances @ observation.mT + noise))
    gain = system.transition @ covariances @ observation.mT @ precision
    error = np.where(seen, values - system.offset - np.matvec(observation, means), 0)
    return observation, np.broadcast_to(system.transition, covariances.shape), gain, precision, error


def _among(seen: NDArray[np.bool_], covariances: Floats) -> Floats:
    """What is missing becomes independent of the rest, with variance 1."""
    return np.where(seen[:, :, None] & seen[:, None], covariances, np.eye(seen.shape[1]))


def _log_density(errors: Floats, precisions: NDArray[np.floating], seen: NDArray[np.bool_]) -> Floats:
    squares = np.vecdot(errors, np.matvec(precisions, errors))
    return (np.linalg.slogdet(precisions)[1] - squares - seen.sum(axis=-1) * np.log(2 * np.pi)) / 2
