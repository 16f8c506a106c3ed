"""Who should be on a message? TPME and its rivals, on a tenth of the messages held out.

    python benchmarks/mail.py DATA [archive ...] [--models default published lda ...] [--topics 20] [--sweeps N]

DATA has a folder for each archive, with a `messages.csv.gz`. protocols.py, beside it, has the split and baselines:
`split_messages(table, seed)`, `recipient_scores(test, probability)` and `recipient_baselines(train, test)`.
"""

import argparse
import time
import warnings
from pathlib import Path

import common
import numpy as np
import pandas as pd
import rivals
from common import show

import bayesembed as be

MODELS = {
    "default": be.TPME,
    "published": be.TPME.published,
    "latent space": lambda topics: be.TPME.published(1, dim=8),
    "lda": be.LDA,
}
BINS = [0, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 1]


def by_pairs_alone(messages, test):
    """Four mixed blocks, fitted to how often each person wrote to each other."""
    sent = np.eye(messages.n_people)[messages.senders].T
    fit = be.BlockModel(4, mixed=True).fit(be.Network(sent @ messages.recipients, directed=True), progress=False)
    pairs = pd.DataFrame({"source": messages.locate(test.sender), "target": messages.locate(test.recipient)})
    expected = fit.score_draws(pairs, kind="weight") / (sent.sum(axis=1)[pairs.source] + 1)
    return expected.clip(max=1).mean(axis=(0, 1))


def run(name, train, test, options):
    """The probabilities of the test rows, if the model gives any, and the coherence of its topics."""
    messages = be.Messages(train)
    if name in rivals.MODELS:
        return rivals.MODELS[name](messages, test, options.topics), np.nan
    if name == "mixed membership":
        return by_pairs_alone(messages, test), np.nan
    engine = "auto"
    if options.sweeps:
        engine = be.Gibbs(warmup=options.sweeps // 2, thin=options.sweeps // 100, max_draws=50)
    fit = MODELS[name](options.topics).fit(messages, engine=engine, progress=False)
    return None if name == "lda" else fit.predict(test)["mean"].to_numpy(), fit.coherence().mean()


def compare(protocols, table, options):
    rows, forecasts = [], []
    for seed in range(options.seeds):
        train, test = protocols.split_messages(table, seed)
        if options.baselines:
            rows += [{"model": name} | scores for name, scores in protocols.recipient_baselines(train, test).items()]
        for name in options.models:
            began = time.perf_counter()
            chance, coherence = run(name, train, test, options)
            scores = {} if chance is None else protocols.recipient_scores(test, chance)
            rows.append({"model": name} | scores | {"coherence": coherence, "s": time.perf_counter() - began})
            print(seed, rows[-1], flush=True)
            if name == "default":
                forecasts.append(pd.DataFrame({"predicted": chance, "observed": test.linked, "text": test.text}))
    show(pd.DataFrame(rows).groupby("model", sort=False).mean().reset_index())
    if forecasts:
        pooled = pd.concat(forecasts)
        print(be.evaluate.calibration_curve(pooled.observed, pooled.predicted, bins=BINS, groups=pooled.text))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("archives", nargs="*", default=["mcdowell-emails", "new-hanover-emails", "enron-emails"])
    parser.add_argument(
        "--models", nargs="*", choices=[*MODELS, *rivals.MODELS, "mixed membership"], default=["default"]
    )
    parser.add_argument("--topics", type=int, default=be.TPME().topics)
    parser.add_argument("--sweeps", type=int, help="of each chain, in place of the default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--baselines", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    for archive in arguments.archives:
        print(f"\n{archive}")
        compare(common.protocols(arguments.data), pd.read_csv(arguments.data / archive / "messages.csv.gz"), arguments)
