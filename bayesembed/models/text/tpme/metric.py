"""The units in which the Hamiltonian move measures the effects and the scalars. Rough ones cost speed, not truth."""

import numpy as np

from bayesembed.data.messages import Messages
from bayesembed.models.text.tpme.features import WordFeatures
from bayesembed.models.text.tpme.layout import POSITION, RECEIVER, SCALARS, Layout, Rows, rows_of
from bayesembed.models.text.tpme.odds import has
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.compiling import kernel
from bayesembed.numerics.lanes import padded, zeros

_PER_RECIPIENT = 0.6  # the precision that one recipient gives to an affinity, if its chance was a middling one
_LEAST_MASSES = np.diag([4.0 if site.endswith("_scale") else 0.5 for site in SCALARS])


def shared_information(layout: Layout, messages: Messages, features: WordFeatures) -> Singles:
    """The precision that the data give to each effect that belongs to no topic."""
    traffic, information = messages.traffic().toarray(), zeros(layout.blocks[-1], padded(layout.n_people))
    received = {
        "sender": traffic.sum(axis=1)[None],
        "popularity": traffic.sum(axis=0)[None],
        "bond": np.triu(traffic + traffic.T),
        "dyad": traffic,
        "word": (features.fitted.power(2).T @ messages.recipients.astype(np.float32)).toarray(),
    }
    for kind, counts in received.items():
        block = information[rows_of(layout, kind), : layout.n_people]
        block[:] = _PER_RECIPIENT * counts[: len(block)]
    return information


@kernel
def inform(layout: Layout, shares: Rows, information: Singles) -> None:
    """Fill in the precisions of the effects that belong to topics, which a move may use as it leaves topics alone."""
    sent, received = np.zeros((2, layout.n_topics, layout.n_people))
    for sender in range(layout.n_people):
        for message in layout.sent.columns[layout.sent.starts[sender] : layout.sent.starts[sender + 1]]:
            for link in range(layout.recipients.starts[message], layout.recipients.starts[message + 1]):
                for entry in range(shares.starts[message], shares.starts[message + 1]):
                    topic, weight = shares.columns[entry], _PER_RECIPIENT * shares.values[entry]
                    sent[topic, sender] += weight
                    received[topic, layout.recipients.columns[link]] += weight
    for topic in range(layout.n_topics):
        information[divmod(topic, information.shape[1])] = received[topic].sum()
        for person in range(layout.n_people):
            for axis in range(layout.dim):
                row = layout.blocks[POSITION] + topic * layout.dim + axis
                information[row, person] = (sent[topic, person] + received[topic, person]) / layout.dim
            if has(layout, RECEIVER):
                information[layout.blocks[RECEIVER] + topic, person] = received[topic, person]


def as_masses(curvature: Floats) -> Floats:
    """The nearest thing to a measured curvature that is a safe mass matrix."""
    sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    return directions * abs(sizes) @ directions.T + _LEAST_MASSES


def as_units(masses: Floats) -> Floats:
    """A direction in each column, as long as one standard deviation."""
    return np.linalg.cholesky(np.linalg.inv(masses))
