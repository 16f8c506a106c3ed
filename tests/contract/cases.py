"""A tiny data set for every exported model, with what can be asked of its fit."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import bayesembed as be
from bayesembed.models.base import Model

SAVED = Path(__file__).parent / "saved"
MODELS = sorted(name for name in be.__all__ if isinstance(kind := getattr(be, name), type) and issubclass(kind, Model))
BRIEF = {
    "gibbs": be.Gibbs(warmup=20),
    "nuts": be.NUTS(warmup=40, max_depth=5),
    "svi": be.SVI(steps=20),
    "kalman": be.Kalman(),
    "exact": be.Exact(),
    "halves": be.Halves(),
    "point": be.Point(steps=20),
    "bootstrap": be.Bootstrap(steps=20),
}
ODD = "<b>$x^$</b>"  # a label that is neither markup nor mathematics


@dataclass(frozen=True)
class Case:
    model: Model
    data: object
    engine: str
    rows: object = None  # for `predict` and `rank_rows`
    query: dict = field(default_factory=dict)  # for `rank`
    lacks: tuple = ()  # the verbs that do not apply
    holds_code: bool = False

    def fit(self, engine=None, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", be.ConvergenceWarning)
            defaults = {"chains": 2, "draws": 10, "progress": False}
            return self.model.fit(self.data, engine=BRIEF[engine or self.engine], **defaults | options)

    def load(self, path):
        return be.load(path, model=self.model if self.holds_code else None)

    def answer(self, fit):
        """Numbers that rest on the draws, the data and the model together."""
        if isinstance(self.model, be.E2C):
            return fit.rollout(self.data.observation[0], self.data.action[:2])["mean"].to_numpy()
        if isinstance(self.model, be.StateSpace):
            return fit.states()["mean"].to_numpy()
        return (fit.summary() if self.rows is None else fit.predict(self.rows))["mean"].to_numpy()


def schools(spread, effect=None):
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    with numpyro.plate("school", len(spread)):
        true = numpyro.sample("true", dist.Normal(mean, 3))
        numpyro.sample("effect", dist.Normal(true, spread), obs=effect)


def _transitions(rng):
    places = rng.uniform(2, 5, (40, 2))
    actions = rng.uniform(-1, 1, (40, 2))
    grid = np.moveaxis(np.indices((8, 8)), 0, -1)
    before, after = (np.exp(-((grid - x[:, None, None]) ** 2).sum(axis=-1) / 4) for x in (places, places + actions))
    return be.Transitions(before, actions, after, low=-1, high=1)


def cases(variant=0):
    """Each variant has new models, and other data of the same shapes."""
    rng = np.random.default_rng(variant)
    network = nx.relabel_nodes(nx.barbell_graph(5, 0), {1: ODD})
    if variant:
        nx.double_edge_swap(network, seed=variant)
    pairs = {"rows": pd.DataFrame({"source": [0, 0, ODD], "target": [2, 9, 8]}), "query": {"source": 0}}
    texts = 5 * ["rain wind storm rain", "goal match team goal", "storm wind flood", "team coach match"]
    texts = np.roll(texts, variant).tolist()
    mail = pd.DataFrame({"sender": 10 * ["ann", "bob"], "recipients": 10 * [ODD, "ann"], "text": texts})
    counts = pd.MultiIndex.from_product([["ann", "bob", ODD], ["rain", "goal", "wind"], range(2020, 2024)])
    counts = counts.to_frame(index=False, name=["entity", "feature", "time"]).assign(count=rng.poisson(6, 36))
    kinds = rng.choice([-2, 2], (60, 1))
    table = pd.DataFrame(rng.normal(kinds, 1, (60, 3)), columns=["a", "b", ODD])
    colours = {"red": "rot", "blue": "blau", "grey": "grau", "white": "weiß", "brown": "braun"}
    animals = {"fox": "Fuchs", "owl": "Eule", "dog": "Hund", "cat": "Katze", "hen": "Henne"}
    phrases = [(f"{c} {a}", f"{animals[a]} {colours[c]}") for c in colours for a in animals]
    phrases += [("grey fox", "Hund braun"), ("red hen", "Katze blau"), ("blue owl", "Fuchs weiß")]  # mistakes
    phrases = pd.DataFrame(np.roll(phrases, variant, axis=0), columns=["source", "target"])
    level = be.StateSpace(
        initial_mean=0, initial_cov=10, transition=1, transition_cov=1, observation=1, observation_cov=2
    )
    word_pairs = {
        "rows": pd.DataFrame({"word": "rain", "other": ["storm", "goal", "flood"]}),
        "query": {"word": "rain"},
    }
    word_pairs["lacks"] = ("check",)
    text_pairs = {"rows": pd.DataFrame({"text": "rain", "other": texts[:3]}), "query": {"text": "storm"}}
    text_pairs["lacks"] = ("check",)
    labelled = pd.DataFrame({"text": texts, "label": [ODD if "storm" in text else "sport" for text in texts]})
    labels = {"rows": labelled[:3], "query": {"text": "storm"}, "lacks": ("check",)}
    no_scores = ("predict", "rank")
    return [
        Case(be.LatentSpace(), network, "gibbs", **pairs),
        Case(be.BlockModel(), network, "gibbs", **pairs),
        Case(be.DER(2), network, "bootstrap", **pairs),
        Case(be.LDA(2), texts, "gibbs", pd.DataFrame({"text": texts[:3], "topic": [0, 0, 1]}), {"text": "storm"}),
        Case(
            be.TPME(2),
            mail,
            "gibbs",
            mail[:3].rename(columns={"recipients": "recipient"}),
            {"sender": "ann", "text": "storm"},
        ),
        Case(
            be.DCODE(),
            be.Cooccurrence(counts),
            "kalman",
            pd.DataFrame({"entity": ["ann", "bob", ODD], "features": 3 * [["rain"]]}),
            {"features": ["rain"]},
        ),
        Case(be.RegionCNN(4, views="all", view_dim=4, folds=2, epochs=4), labelled, "bootstrap", **labels),
        Case(be.FastTextClassifier(subwords=(3, 3), folds=2, epochs=4), labelled, "bootstrap", **labels),
        Case(be.LSA(3), texts, "bootstrap", **word_pairs),
        Case(be.SPPMI(3), texts, "bootstrap", **word_pairs),
        Case(be.SkipGram(2, subsample=None, epochs=6), texts, "halves", **word_pairs),
        Case(be.CBOW(2, hierarchical=True, subsample=None, epochs=6), texts, "halves", **word_pairs),
        Case(be.LBL(2, positional=True, epochs=6), texts, "halves", **word_pairs),
        Case(be.FastText(2, subsample=None, epochs=6), texts, "halves", **word_pairs),
        Case(
            be.ParagraphVectors(2, subsample=None, epochs=6),
            texts,
            "halves",
            pd.DataFrame({"text": "storm rain", "other": texts[:3]}),
            {"text": "storm rain"},
            lacks=("check",),
        ),
        Case(be.GloVe(2, epochs=5), texts, "halves", **word_pairs),
        Case(be.ConvDic(3, width=3), texts, "bootstrap", **text_pairs),
        Case(
            be.SkipThought(4, form="uni", word_dim=2),
            2 * [texts[n : n + 3] for n in range(5)],
            "bootstrap",
            **text_pairs,
        ),
        Case(level, pd.Series(rng.normal(size=15).cumsum(), name=ODD), "kalman", lacks=no_scores),
        Case(be.E2C(), _transitions(rng), "svi", lacks=no_scores),
        Case(be.LatentTree(), table, "gibbs", table[:3], {"a": 2.0, "b": 2.0}),
        Case(be.LowRankKernel(), table, "bootstrap", table[:3], {"a": 2.0, "b": 2.0}, lacks=("check",)),
        Case(
            be.KernelMean(),
            {"before": table[:30], ODD: table[30:]},
            "exact",
            table[:3],
            {"a": 2.0, "b": 2.0},
            lacks=("check",),
        ),
        Case(be.CrossDomain(), phrases, "nuts", phrases[:3], {"source": "red fox"}),
        Case(
            be.Program(schools),
            {"spread": np.array([3.0, 2, 4, 3]), "effect": np.array([6.0, 1, -2, 3]) + variant},
            "nuts",
            query={"site": "true"},
            lacks=("predict",),
            holds_code=True,
        ),
    ]


CASES = {type(case.model).__name__: case for case in cases()}

if __name__ == "__main__":  # save a fit of each model that has none in the present format
    from bayesembed.posterior.storage import FORMAT_VERSION

    (folder := SAVED / f"format_{FORMAT_VERSION}").mkdir(exist_ok=True, parents=True)
    for name, case in CASES.items():
        if not (path := folder / f"{name}.nc").exists():
            (fit := case.fit()).save(path)
            np.savetxt(path.with_suffix(".txt"), case.answer(fit).ravel(), fmt="%.8g")
