"""A simulated input for every model, at any scale, and what to ask of its fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesembed as be

ROWS = 100  # to predict, for each unit of scale


class Case(NamedTuple):
    size: str
    data: object  # a table is also fitted from the command line
    rows: pd.DataFrame | None = None  # for `predict`, `score_draws` and `rank_rows`
    query: dict | None = None  # for `rank`
    new: object = None  # for `log_predictive`
    own: dict | None = None  # further verbs, with their arguments
    lacks: tuple = ()  # with `loo`, where that can only refit
    settings: dict | None = None


def bare(verbs):
    return dict.fromkeys(verbs.split(), ())


def network(rng, scale, verbs, **more):
    n = 40 * scale
    places = rng.normal(0, scale**0.5, (n, 2)) + rng.choice([-2, 2], (n, 2)) * scale**0.5
    chances = 1 / (1 + np.exp(np.linalg.norm(places[:, None] - places, axis=-1) - 1.5))
    ties = pd.DataFrame(np.argwhere(np.triu(rng.random((n, n)) < chances, 1)), columns=["source", "target"])
    nodes = np.unique(ties)
    rows = pd.DataFrame([rng.choice(nodes, 2, replace=False) for _ in range(ROWS * scale)], columns=ties.columns)
    own = bare(f"embedding rank_nodes missing_ties surprising_ties {verbs}")
    own |= {"place": ([(n, nodes[0]), (n, nodes[1])],)} if "nodes" in own else {"together": (rows,)}
    return Case(f"{len(nodes)} nodes", ties, rows, {"source": nodes[0]}, rows.assign(weight=0), own, **more)


def latent_space(rng, scale):
    return network(rng, scale, "nodes dimensions to_networkx")


def block_model(rng, scale):
    return network(rng, scale, "communities memberships block_count rates plot_adjacency")


def der(rng, scale):
    return network(rng, scale, "communities memberships plot_adjacency", lacks=("loo",), settings={"blocks": 4})


def texts(rng, topics, length):
    """Each of five topics favours its own part of 500 words."""
    words = (100 * topics[:, None] + rng.geometric(0.02, (len(topics), length))) % 500
    spelled = np.array([f"w{chr(97 + word // 26)}{chr(97 + word % 26)}x" for word in range(500)])
    return [" ".join(text) for text in spelled[words]]


def lda(rng, scale):
    table = pd.DataFrame({"text": texts(rng, rng.integers(5, size=100 * scale), 40)})
    own = bare("embedding topics coherence mixtures")
    query, size, new = {"text": table["text"][0]}, f"{len(table):,} texts", table[: 10 * scale]
    return Case(size, table, new.assign(topic=0), query, new, own, ("loo",), {"topics": 5})


def word_vectors(rng, scale, **own):
    table = pd.DataFrame({"text": texts(rng, rng.integers(5, size=100 * scale), 40)})
    words = table["text"].str.split().explode().value_counts().index[:100].tolist()
    rows = pd.DataFrame(rng.choice(words, (ROWS * scale, 2)), columns=["word", "other"])
    own |= bare("embedding vectors") | {"analogy": words[:3], "association": (words[:5], words[5:10])}
    lacks, settings = ("loo", "check", "simulate", "log_predictive"), {"dim": 20}
    return Case(f"{len(table):,} texts", table, rows, {"word": words[0]}, None, own, lacks, settings)


def classifier(rng, scale):
    labels = rng.integers(5, size=100 * scale)
    table = pd.DataFrame({"text": texts(rng, labels, 40), "label": labels})
    new, size = table[: 10 * scale], f"{len(table):,} texts"
    own = bare("labels") | dict.fromkeys(["classify", "probabilities", "transform"], (new["text"],))
    return Case(size, table, new, {"text": table["text"][0]}, new, own, ("loo", "check", "simulate"))


def lsa(rng, scale):
    return word_vectors(rng, scale, transform=(texts(rng, rng.integers(5, size=10 * scale), 40),))


def lbl(rng, scale):
    return word_vectors(rng, scale, complete=(" _ ".join(texts(rng, [0, 0], 4)),))


def paragraph_vectors(rng, scale):
    fitted, new = (texts(rng, rng.integers(5, size=count * scale), 40) for count in (100, 10))
    table, rows = pd.DataFrame({"text": fitted}), pd.DataFrame({"text": new, "other": fitted[: len(new)]})
    own, lacks = bare("embedding") | {"transform": (new,)}, ("loo", "check", "simulate", "log_predictive")
    return Case(f"{len(table):,} texts", table, rows, {"text": new[0]}, None, own, lacks, {"dim": 20})


def sppmi(rng, scale):
    return word_vectors(rng, scale, gap=())


def text_vectors(rng, scale, **own):
    sentences = np.reshape(texts(rng, rng.integers(5, size=50 * scale).repeat(4), 10), (-1, 4))
    table = pd.DataFrame({"text": [". ".join(document) for document in sentences]})
    rows = pd.DataFrame(rng.choice(sentences.ravel(), (ROWS * scale, 2)), columns=["text", "other"])
    own |= {"embedding": (), "transform": (rows["text"],)}
    lacks = ("loo", "check", "simulate", "log_predictive")
    return Case(f"{len(table):,} texts", table, rows, {"text": rows["text"][0]}, None, own, lacks)


def conv_dic(rng, scale):
    return text_vectors(rng, scale, filters=())


def skip_thought(rng, scale):
    return text_vectors(rng, scale, untrained=())


def tpme(rng, scale):
    topics, senders = rng.integers(5, size=60 * scale), rng.integers(12, size=60 * scale)
    recipients = (senders + 1 + topics + rng.integers(2, size=len(topics))) % 12
    people = np.array([f"person{number}" for number in range(12)])
    mail = pd.DataFrame({"sender": people[senders], "recipients": people[recipients], "text": texts(rng, topics, 20)})
    offices = pd.Series(np.arange(12) % 3, people)
    own = bare("embedding topics coherence mixtures") | dict.fromkeys(
        ["assortativity", "plot_assortativity"], (offices,)
    )
    rows, query = mail[: 10 * scale].rename(columns={"recipients": "recipient"}), dict(mail.loc[0, ["sender", "text"]])
    return Case(f"{len(mail)} messages", mail, rows, query, mail[: 10 * scale], own, ("loo",), {"topics": 5})


def dcode(rng, scale):
    entities, features = rng.normal(0, 0.15, (7, 10 * scale, 2)).cumsum(axis=0), rng.normal(size=(60, 2))
    entities += rng.normal(size=(10 * scale, 2))
    counts = rng.poisson(5 * np.exp(-((entities[:, :, None] - features) ** 2).sum(axis=-1)))
    table = pd.DataFrame(np.argwhere(counts), columns=["time", "entity", "feature"]).assign(count=counts[counts > 0])
    table, later = table[table["time"] < 6], table[table["time"] == 6]
    rows = table.sample(ROWS * scale, random_state=0).rename(columns={"feature": "features"})[["entity", "features"]]
    asked = rows["features"].iloc[0]
    own = bare("embedding feature_embedding trajectories movers animate") | {"update": (later,)}
    own |= dict.fromkeys(["rank_history", "plot_rank_history"], (asked,))
    return Case(f"{10 * scale} entities", table, rows, {"features": asked}, later, own, ("loo",))


def state_space(rng, scale):
    series = pd.DataFrame({"level": rng.normal(size=110 * scale).cumsum() + rng.normal(size=110 * scale)})
    settings = dict.fromkeys(["initial_mean", "transition", "observation"], 1) | {"initial_cov": 10}
    settings |= dict.fromkeys(["transition_cov", "observation_cov"], "LogNormal(0, 1)")
    own = bare("states paths") | {"forecast": (20,)}
    return Case(f"{100 * scale:,} steps", series[: 100 * scale], new=series[100 * scale :], own=own, settings=settings)


def e2c(rng, scale):
    actions = rng.uniform(-1, 1, (200 * scale, 2))
    places = 8 + 5 * np.sin(np.vstack([[0, 0], actions]).cumsum(axis=0) / 4)
    grid = np.moveaxis(np.indices((16, 16)), 0, -1)
    images = np.exp(-((grid - places[:, None, None]) ** 2).sum(axis=-1) / 6)
    run = images[:11], actions[:10]
    own = {"embedding": (), "encode": (images,), "decode": (actions,), "rollout": (images[0], actions[:10])}
    own |= {"track": run, "plot_frames": run, "plan": (images[0], images[10], 10)}
    own |= {"rank_plans": (images[0], images[10], list(actions[:100].reshape(10, 10, 2)))}
    data = be.Transitions(images[:-1], actions, images[1:], low=-1, high=1)
    return Case(f"{len(actions):,} images", data, new=data, own=own, lacks=("loo",))


def table(rng, scale, own, **more):
    centres = rng.normal(0, 2, (3, 4))[rng.integers(3, size=300 * scale)]
    rows = pd.DataFrame(rng.normal(centres), columns=list("abcd"))
    fitted, new = rows[: 200 * scale], rows[200 * scale :]
    query = {"a": 0.0, "b": 0.0, "c": 0.0, "candidates": list(range(-5, 6))}
    return Case(f"{len(fitted):,} rows", fitted, new, query, new, own(new), **more)


def latent_tree(rng, scale):
    def own(new):
        holed = (new.mask(rng.random(new.shape) < 0.2),)
        return bare("unusual") | {"impute": holed, "imputations": holed, "sample": (1000,), "conditional": ("a",)}

    return table(rng, scale, own, lacks=("loo",))


def low_rank_kernel(rng, scale):
    return table(rng, scale, lambda new: bare("unusual floor_rate"), lacks=("check", "simulate", "loo"))


def kernel_mean(rng, scale):
    case = table(rng, scale, lambda new: bare("witness different mmd"), lacks=("check", "simulate", "loo"))
    return case._replace(data=(case.data, case.new), new=None)


def cross_domain(rng, scale):
    sources = texts(rng, rng.integers(5, size=150 * scale), 10)
    targets = [" ".join(word[::-1] for word in text.split() if rng.random() < 0.7) + " xyz" for text in sources]
    pairs = pd.DataFrame({"source": sources, "target": targets})
    fitted, new = pairs[: 100 * scale], pairs[100 * scale :]
    own = {"embedding": (), "explain": (sources[0], targets[0])}
    return Case(f"{len(fitted):,} pairs", fitted, new, {"source": sources[-1]}, new, own, ("loo",))


def grouped(group, y=None):
    import numpyro
    import numpyro.distributions as dist

    spread = numpyro.sample("spread", dist.LogNormal())
    with numpyro.plate("groups", int(group.shape[0]) // 10):
        level = numpyro.sample("level", dist.Normal(0, spread))
    with numpyro.plate("rows", len(group)):
        numpyro.sample("y", dist.Normal(level[group], 1), obs=y)


def program(rng, scale):
    group = np.arange(200 * scale) // 10
    data = {"group": group, "y": rng.normal(rng.normal(size=20 * scale)[group])}
    own = {"plot_site": ("level",)}
    return Case(f"{len(group):,} rows", data, None, {"site": "level"}, data, own, settings={"function": grouped})


CASES = {
    "LatentSpace": latent_space,
    "BlockModel": block_model,
    "DER": der,
    "LDA": lda,
    "TPME": tpme,
    "LSA": lsa,
    "SPPMI": sppmi,
    "SkipGram": word_vectors,
    "CBOW": word_vectors,
    "LBL": lbl,
    "FastText": word_vectors,
    "ParagraphVectors": paragraph_vectors,
    "GloVe": word_vectors,
    "ConvDic": conv_dic,
    "SkipThought": skip_thought,
    "RegionCNN": classifier,
    "FastTextClassifier": classifier,
    "DCODE": dcode,
    "StateSpace": state_space,
    "E2C": e2c,
    "LatentTree": latent_tree,
    "LowRankKernel": low_rank_kernel,
    "KernelMean": kernel_mean,
    "CrossDomain": cross_domain,
    "Program": program,
}
