"""The encoder, which reads a sentence, and the decoders, which predict the sentences around it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from bayesembed.inference.engine import Generator
from bayesembed.numerics.arrays import Singles

LONGEST = 20  # words of a sentence that training reads
_RIVALS = 64  # words in the sampled softmax
_DECODER_UNITS = 32
_SPREAD = 0.1  # of the first weights
_MEMORY = 30  # the most words over which a unit remembers at first
# Words' vectors are magnified, so that the gates respond to them from the first step.
_ENCODER_GAIN, _DECODER_GAIN = 8, 4


@dataclass(frozen=True)
class Shape:
    n_words: int
    word_dim: int
    units: tuple[tuple[int, ...], ...]  # by network and direction

    def __call__(self, key: Array) -> list["Network"]:
        """Untrained networks. NumPy makes them, so nothing is compiled."""
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        return [Network.new(self.n_words, self.word_dim, units, rng) for units in self.units]


class GRU(eqx.Module):
    """Along their last axis, `inputs` and `bias` serve the reset gate, the update gate and the proposal."""

    inputs: Any
    bias: Any
    gates: Any
    proposal: Any

    @classmethod
    def new(cls, inputs: int, units: int, rng: Generator) -> Self:
        reset, update, proposal = np.linalg.qr(rng.normal(size=(3, units, units))).Q.astype(np.float32)
        bias = np.zeros((3, units), np.float32)
        bias[1] = -np.log(rng.uniform(1, _MEMORY, units))  # as in Tallec and Ollivier (2018)
        return cls(_uniform(rng, inputs, 3 * units), bias.ravel(), np.hstack([reset, update]), proposal)

    @property
    def units(self) -> int:
        return len(self.proposal)

    def drive(self, words: Any) -> Any:
        return words @ self.inputs + self.bias

    def step(self, state: Any, drive: Any, tanh: Any) -> Any:
        """For JAX's arrays or NumPy's, with their own `tanh`."""
        gates = 0.5 + 0.5 * tanh(0.5 * (drive[:, : 2 * self.units] + state @ self.gates))
        reset, update = gates[:, : self.units], gates[:, self.units :]
        return state + update * (tanh(drive[:, 2 * self.units :] + (reset * state) @ self.proposal) - state)

    def states(self, drives: Array, present: Array, *, backward: bool = False) -> tuple[Array, Array]:
        """The last state and all of them, from arrays by place and sentence. Padding leaves a state as it is."""

        def advance(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            state = jnp.where(inputs[1][:, None], self.step(state, inputs[0], jnp.tanh), state)
            return state, state

        first = jnp.zeros((drives.shape[1], self.units), drives.dtype)
        return jax.lax.scan(advance, first, (drives, present), reverse=backward)


class Network(eqx.Module):
    words: Any
    decoder_words: Any
    encoders: list[GRU]  # a second one reads backward
    decoders: list[GRU]  # of the sentences before and after
    hints: Any  # by decoder, from a sentence's vector to the decoder's drive and to a leaning among `words`

    @classmethod
    def new(cls, n_words: int, word_dim: int, units: tuple[int, ...], rng: Generator) -> Self:
        small = min(word_dim, _DECODER_UNITS)
        return cls(
            _uniform(rng, n_words, word_dim),
            _uniform(rng, n_words, small),
            [GRU.new(word_dim, size, rng) for size in units],
            [GRU.new(small, small, rng) for _ in range(2)],
            _uniform(rng, 2, sum(units), 3 * small + word_dim),
        )

    def encode(self, words: Array, present: Array) -> Array:
        """Of padded sentences, from their words' vectors by place and sentence."""
        drives = [gru.drive(_ENCODER_GAIN * words) for gru in self.encoders]
        return jnp.hstack(
            [gru.states(drives[way], present, backward=way > 0)[0] for way, gru in enumerate(self.encoders)]
        )

    def read(self, words: Singles, tokens: np.ndarray, starts: np.ndarray) -> Singles:
        """As `encode`, in NumPy, for sentences of any lengths. `tokens` are rows of `words`."""
        lengths, (used, tokens) = np.diff(starts), np.unique_inverse(tokens)
        order, ends = np.argsort(-lengths, kind="stable"), []
        unfinished = len(lengths) - np.bincount(lengths).cumsum()[:-1]  # by place
        for way, gru in enumerate(self.encoders):
            drives, states = gru.drive(_ENCODER_GAIN * words[used]), np.zeros((len(order), gru.units), np.float32)
            for place, count in enumerate(unfinished):
                places = starts[order[:count] + 1] - 1 - place if way else starts[order[:count]] + place
                states[:count] = gru.step(states[:count], drives[tokens[places]], np.tanh)
            ends.append(states[np.argsort(order)])
        return np.hstack(ends)

    def log_chances(self, tokens: Array, present: Array, rivals: Array) -> Array:
        """Of each word around the middle sentences, against the rivals. Axes are sentence of three, place and triple.

        A word's chance is its frequency times the exponential of its score. Rivals are drawn by frequency, so the
        scores alone enter the sampled softmax.
        """
        # Each table is read once, since each reading costs a gradient of its whole size.
        wanted = jnp.concatenate([rivals, tokens.ravel()])
        (rival_words, words), (rival_outputs, outputs) = (
            (rows[: len(rivals)], rows[len(rivals) :].reshape(*tokens.shape, -1))
            for rows in (self.words[wanted], _DECODER_GAIN * self.decoder_words[wanted])
        )
        thought, chances = self.encode(words[1], present[1]), []
        for side, gru, hints in zip((0, 2), self.decoders, self.hints, strict=True):
            hint, leaning = jnp.split(thought @ hints, [3 * gru.units], axis=1)
            previous = jnp.pad(outputs[side, :-1], ((1, 0), (0, 0), (0, 0)))
            states = gru.states(gru.drive(previous) + hint, present[side])[1]
            true = (states * outputs[side]).sum(axis=-1) + (leaning * words[side]).sum(axis=-1)
            others = jax.nn.logsumexp(states @ rival_outputs.T + leaning @ rival_words.T, axis=-1)
            chances.append(jnp.where(present[side], jax.nn.log_sigmoid(true - others), 0))
        return jnp.stack(chances)


class Triples(NamedTuple):
    tokens: Any
    starts: Any
    middles: Any  # each triple's middle sentence


def program(networks: list[Network], data: Triples, rows: Array, done: Array) -> None:
    sentences = data.middles[rows] + jnp.arange(-1, 2)[:, None, None]
    places = data.starts[sentences] + jnp.arange(LONGEST)[:, None]
    tokens, present = data.tokens.take(places, mode="clip"), places < data.starts[sentences + 1]
    rivals = jax.random.choice(numpyro.prng_key(), data.tokens, (_RIVALS,))
    numpyro.factor("words", sum(network.log_chances(tokens, present, rivals) for network in networks))


def no_guide(networks: list[Network], data: Triples, rows: Array, done: Array) -> None:
    """The program has no latent site."""


def _uniform(rng: Generator, *shape: int) -> Singles:
    return rng.uniform(-_SPREAD, _SPREAD, shape).astype(np.float32)
