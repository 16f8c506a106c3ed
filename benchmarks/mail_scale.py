"""The time of a TPME sweep and the peak memory of a fit, on simulated mail among 500 people.

python benchmarks/mail_scale.py MESSAGES [--sweeps N]

With `--sweeps`, each sweep is kept. Give as many as the default keeps draws, to see its memory in less time.
"""

import argparse
import resource
import time
import warnings
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd

import bayesembed as be

PEOPLE, WORDS, LENGTH = 500, 5000, 20


def simulated(n):
    rng = np.random.default_rng(0)
    texts = np.char.add("w", np.arange(WORDS).astype(str)).astype(object)[rng.integers(WORDS, size=(n, LENGTH))]
    like = pd.DataFrame({"sender": rng.integers(PEOPLE, size=n), "recipients": "", "text": texts.tolist()})
    narrow = {"position_scale": 2, "effect_scale": 0.5, "word_scale": 1}
    priors = {name: dist.LogNormal(np.log(value), 0.01) for name, value in narrow.items()}
    model = be.TPME(level=dist.Normal(-4, 0.01), echo=dist.Normal(0, 0.01), **priors)
    return model.simulate(be.Messages(like, people=range(PEOPLE)))[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=int)
    parser.add_argument("--sweeps", type=int, help="for each chain, with no warm-up and no thinning")
    options = parser.parse_args()
    warnings.simplefilter("ignore", be.ConvergenceWarning)
    be.TPME().fit(simulated(100), engine=be.Gibbs(warmup=0), draws=4, chains=1, progress=False)
    messages = simulated(options.messages)
    engine = be.TPME().bind(messages).default_engine()
    print(messages.describe(), "The default is", engine, flush=True)
    if options.sweeps:
        engine = replace(engine, warmup=0, thin=1, max_draws=options.sweeps)
    began = time.perf_counter()
    be.TPME().fit(messages, engine=engine, progress=False)
    each = (time.perf_counter() - began) / (engine.warmup + engine.thin * engine.max_draws)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{each:.2f} s for a sweep of all chains; peak {peak:.2f} GB")
