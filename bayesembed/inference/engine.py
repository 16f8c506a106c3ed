"""What the driver asks of an engine, and what an engine asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from bayesembed.inference.kalman import Kalman

Arrays = dict[str, NDArray[Any]]
Vector = NDArray[np.float64]
Generator = np.random.Generator
Uncertainty = Literal["posterior", "approximate", "bootstrap", "none"]


class Batch(NamedTuple):
    """Draws of a model's sites and the engine's statistics about them, with the same leading axes."""

    sites: Arrays
    stats: Arrays


class Sampler(Protocol):
    """An engine set to work on one posterior. A chain's whole state is a dict of arrays, changed in place.

    Steps are numbered from zero, and the first `warmup` of them only tune. The outcome must not depend on how the
    steps are split among calls.

    A sampler may set further attributes to True: `instant` if its draws take less time than threads would,
    `lockstep` if several processes must make the same calls in the same order, and `warms_in_place` if its state
    holds more than arrays until the first draw.
    """

    warmup: int

    def start(self, rng: Generator) -> Arrays: ...

    def warm(self, state: Arrays, steps: range, rng: Generator) -> None: ...

    def draw(self, state: Arrays, steps: range, rng: Generator) -> Batch: ...


class Density(Protocol):
    """A log posterior over one unconstrained vector."""

    def start(self, rng: Generator) -> Vector: ...

    def estimate(self, position: Vector, rng: Generator) -> tuple[float, Vector]:
        """The log density and its gradient, or unbiased estimates of them."""

    def sites(self, positions: Vector) -> Arrays:
        """The model's named values for a stack of positions."""


class Compiled(NamedTuple):
    """An exact density, with a numba function `(position, gradient, data) -> value` that fills in the gradient."""

    density: Density
    function: Any
    data: Any


class Sweep(Protocol):
    """A model's own Markov kernel, which updates every unknown in turn."""

    def start(self, rng: Generator) -> Arrays: ...

    def run(self, state: Arrays, first: int, draws: int, thin: int, tuning: bool, rng: Generator) -> Arrays:
        """Make `draws * thin` sweeps, numbered from `first`, and return the sites after every `thin` of them."""


class Search(Protocol):
    """A model's own optimiser."""

    def best(self, rng: Generator) -> tuple[float, Arrays] | tuple[float, Arrays, bool]:
        """Climb from a fresh random start. Return the objective in nats (higher is better) and a stack of one draw.

        A search that can run out of steps adds whether it has settled.
        """


class Averaging(NamedTuple):
    """How a model makes one estimate from a short chain."""

    engine: Callable[[int], "Engine"]  # for a number of steps; the chain makes its `max_draws`
    steps: int  # the usual number
    estimate: Callable[[Batch], tuple[float, Arrays]]  # from the chain to what `Search.best` returns
    exact: Callable[[int], "Engine"] | None = None  # replaces `engine` where a chain's draws are used, not its mean


class Amortised(NamedTuple):
    """A model and a guide that hold networks. Both are called with `(networks, data, rows, done)`.

    `rows` number a minibatch, and `done` is the share of the training that is over.
    """

    model: Callable[..., None]
    guide: Callable[..., None]
    networks: Callable[[Any], Any]  # from a JAX key to an equinox module, all of whose float arrays are trained
    data: Any  # a pytree of arrays
    rows: int
    batch: int


class Target(NamedTuple):
    """A NumPyro program with its arguments, and the accelerators that its model offers, each built on demand."""

    program: Callable[..., Any] | None  # None for a method that is not generative
    arguments: dict[str, Any]
    compiled: Callable[[], Compiled] | None = None
    subsampled: Callable[[], Density] | None = None
    sweep: Callable[[], Sweep] | None = None
    memory: int = 2**28  # bytes that the draws may fill when the caller names no number of them
    search: Callable[[], Search] | None = None
    start: Callable[[Generator], Arrays] | None = None  # starting values for some of the program's latent sites
    averaging: Averaging | None = None
    resample: Callable[[Arrays, Generator], "Target"] | None = None  # see `Problem.resample`
    simulated: bool = False  # whether a program's data were simulated from the draw that `resample` was given
    filter: Callable[["Kalman"], Sampler] | None = None
    deterministic: bool = False  # whether `search` always gives the same estimate, so that restarts show nothing
    closed_form: Callable[[int, Generator], Arrays] | None = None  # makes so many independent posterior draws
    amortised: Amortised | None = None


class Engine(ABC):
    """A method of inference with its settings. Subclasses are frozen dataclasses."""

    name: ClassVar[str]
    exact: ClassVar[bool] = True  # whether its draws are Markov chains that converge to the posterior
    uncertainty: ClassVar[Uncertainty] = "posterior"  # with "none", only the draw of the best "objective" is kept
    independent: ClassVar[bool] = False  # whether all chains draw from one closed form, and so are no restarts
    crosses_modes: ClassVar[bool] = False  # whether chains that rest apart may yet meet
    max_draws: int  # per chain and before thinning for memory, when the caller names no number

    @property
    def first_check(self) -> int:
        """The draws per chain at which convergence is first worth checking."""
        return 500

    @abstractmethod
    def sampler(self, target: Target) -> Sampler: ...

    def uncertainty_of(self, states: Sequence[Arrays]) -> Uncertainty:
        """What a run's draws stand for. An approximation can be exact for some models."""
        return self.uncertainty

    def problems(self, states: Sequence[Arrays], stats: Arrays) -> list[str]:
        """Faults that only this engine can see, each with its remedy."""
        return []
