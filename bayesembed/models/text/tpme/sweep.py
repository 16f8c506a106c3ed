"""The sampler of TPME, as the Gibbs engine runs it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesembed.inference.engine import Arrays, Generator
from bayesembed.models.text.topics.sweep import Step, TopicSweep
from bayesembed.models.text.topics.tokens import Counts, resample_texts
from bayesembed.models.text.tpme.chances import in_steps
from bayesembed.models.text.tpme.gradient import topic_shares
from bayesembed.models.text.tpme.hamiltonian import Workspace, curvature, move, place, stretch
from bayesembed.models.text.tpme.layout import KINDS, LEVEL, OWNED, SCALARS, USED, Layout, rows_of
from bayesembed.models.text.tpme.metric import as_masses, as_units, inform
from bayesembed.models.text.tpme.odds import Unknowns
from bayesembed.models.text.tpme.slots import resample_with_slots
from bayesembed.numerics.arrays import Floats, Singles
from bayesembed.numerics.lanes import zeros

_WORDS_ALONE = 30  # sweeps at the start in which topics form without the recipients
_FIRST_STEP, _LONGEST_STEP = 0.05, 0.25
_TARGET_ACCEPTANCE = 0.7


@dataclass
class TPMESweep(TopicSweep):
    layout: Layout
    scalar_priors: Floats
    information: Singles
    steps: int  # of a Hamiltonian move

    def start(self, rng: Generator) -> Arrays:
        slots = (len(self.texts.starts) - 1) * (self.layout.n_people - 1)
        scalars = np.zeros(len(SCALARS))
        scalars[LEVEL] = special.logit((self._links + 0.5) / (slots + 1))
        effects = rng.normal(size=self.information.shape).astype(np.float32)
        tuned: Arrays = {"masses": np.zeros((len(SCALARS), len(SCALARS))), "step": np.array([_FIRST_STEP])}
        return super().start(rng) | tuned | {"scalars": scalars, "effects": effects}

    def stepper(self, state: Arrays, counts: Counts) -> Step:
        layout, shape = self.layout, self.information.shape
        scalars, effects, masses, size = (state[name] for name in ("scalars", "effects", "masses", "step"))
        whole = rows_of(layout, "word").start + len(layout.ownership), shape[1]
        at, slopes = (Unknowns(np.zeros(len(SCALARS)), zeros(*whole)) for _ in range(2))
        work = Workspace(self.scalar_priors, self.information.copy(), zeros(*shape), zeros(*shape), at, slopes)
        units = as_units(masses) if masses.any() else np.zeros_like(masses)

        def step(number: int, tuning: bool, rng: Generator) -> None:
            if tuning and number < _WORDS_ALONE:
                return resample_texts(self.texts, counts, rng)
            shares = topic_shares(self.texts, counts.topics, self.n_topics)
            inform(layout, shares, work.information)
            given = layout, shares, work, scalars, effects
            if not masses.any() or (tuning and number % (8 if number < 100 else 40) == 0):
                measured = as_masses(curvature(*given))
                masses[:] = (masses + measured) / 2 if masses.any() else measured
                units[:] = as_units(masses)
            acceptance = move(*given, units, size[0] * rng.uniform(0.6, 1.2), self.steps, rng)
            if tuning:
                change = (acceptance - _TARGET_ACCEPTANCE) / math.sqrt(number - _WORDS_ALONE + 4)
                size[0] = min(size[0] * math.exp(change), _LONGEST_STEP)
            if number % 2:
                stretch(*given, rng.normal(0, 1.5 / math.sqrt(self._links + 4)), rng)
            place(layout, work, scalars, effects)
            return resample_with_slots(layout, at, self.texts, counts, rng)

        return step

    def sites(self, state: Arrays, counts: Counts, rng: Generator) -> Arrays:
        n, topics = self.layout.n_people, self.n_topics
        block = {kind: state["effects"][rows_of(self.layout, kind), :n].copy() for kind in KINDS}
        scalars = dict(zip(SCALARS, state["scalars"], strict=True))
        drawn = {f"{kind}_scale": np.exp(scalars[f"{kind}_scale"]) for kind in KINDS if len(block[kind])}
        drawn |= {
            "level": scalars["level"],
            "intercept": state["effects"].ravel()[:topics].copy(),
            "position": np.ascontiguousarray(block["position"].reshape(topics, -1, n).mT),
        }
        if len(block["receiver"]):
            drawn["receiver"] = block["receiver"]
        if len(block["dyad"]):
            bond = np.triu(block["bond"], 1)
            drawn["pair"] = block["sender"].T + block["popularity"] + bond + bond.T + block["dyad"]
        if len(block["word"]):
            drawn |= {SCALARS[scalar]: state["scalars"][scalar] for scalar in (USED, OWNED)}
            drawn["word_steps"] = in_steps(block["word"], drawn["word_scale"])
        return super().sites(state, counts, rng) | drawn

    @property
    def _links(self) -> int:
        return len(self.layout.recipients.columns)
