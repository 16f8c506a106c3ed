"""Vectors of sentences on MR, SUBJ, the MSR paraphrases and STS 2012, beside their papers and simple baselines.

    python benchmarks/sentences.py DATA [--only WORD ...] [--keep FOLDER]

Word vectors and skip-thoughts are trained on the IMDB reviews, and kept in FOLDER if one is named. The word vectors,
and the methods that learn from scratch, also read the sentences that they are scored on, without their labels.
"""

import argparse
import tempfile
import time
from functools import cache
from pathlib import Path

import pandas as pd
import sentence_baselines as baselines
import sentence_sets
import text_sets
from sklearn.feature_extraction.text import TfidfVectorizer

import bayesembed as be
from bayesembed.data.tokens import split_words

OPTIONS = {"engine": "point", "threads": 1, "progress": False}
COLUMNS = ["MR", "SUBJ", "paraphrase", "F", *sentence_sets.SIMILARITIES]
PAPERS = {
    "ConvDic": [78.9, 92.4, None, 80.7, 36.0, 61.8, 37.5, 33.1],
    "skip-thought, uni": [75.5, 92.1, 73.0, 81.9],
    "skip-thought, bi": [73.9, 92.5, 71.2, 81.2],
    "skip-thought, combine": [76.5, 93.6, 73.0, 82.0, 16.8, 41.7, 35.2, 29.7],
    "paragraph vectors": [74.8, 90.5],
    "DAN": [None, None, None, None, 40.3, 70.0, 43.8, 65.9],
    "Siamese CBOW": [None, None, None, None, 43.8, 45.2, 45.0, 64.4],
}


class Tasks:
    def __init__(self, data):
        self.classes = {name: sentence_sets.classes(data, name) for name in sentence_sets.CLASSES}
        self.paraphrases = sentence_sets.paraphrases(data)
        self.similarities = {name: sentence_sets.similarities(data, name) for name in sentence_sets.SIMILARITIES}
        self.texts = {name: table.text.tolist() for name, table in self.classes.items()}
        for name, tables in (("paraphrase", self.paraphrases), ("STS", self.similarities.values())):
            self.texts[name] = [text for table in tables for text in (*table.text, *table.other)]

    def score(self, encoder_for):
        """`encoder_for` is given each task's unlabelled texts."""
        encoders = {name: encoder_for(texts) for name, texts in self.texts.items()}
        tables = [
            be.evaluate.sentence_classification(encoders[name], x.text, x.label) for name, x in self.classes.items()
        ]
        tables.append(be.evaluate.paraphrase_detection(encoders["paraphrase"], *self.paraphrases))
        tables += [be.evaluate.sentence_similarity(encoders["STS"], pairs) for pairs in self.similarities.values()]
        return pd.concat(tables).set_axis(COLUMNS)


def methods(data, tasks, folder):
    """By name, a function that measures the method."""

    @cache
    def reviews():
        return text_sets.imdb(data).text

    def kept(name, make, save, load):
        if not (path := folder / name).exists():
            save(make(), path)
        return load(path)

    @cache
    def words():
        def train():
            texts = [*reviews(), *(text for each in tasks.texts.values() for text in each)]
            return be.SkipGram(300).fit(texts, **OPTIONS).vectors()

        return kept("words.pickle", train, pd.DataFrame.to_pickle, pd.read_pickle)

    @cache
    def thoughts(form):
        return kept(f"{form}.nc", lambda: be.SkipThought(form=form).fit(reviews(), **OPTIONS), be.Fit.save, be.load)

    def fitted(model):
        return tasks.score(lambda texts: model.fit(texts, **OPTIONS))

    def scored(encoder):
        return tasks.score(lambda _: encoder)

    def dan():
        return pd.concat(baselines.dan(words(), x.text, x.label) for x in tasks.classes.values()).set_axis(COLUMNS[:2])

    found = {
        "TF-IDF": lambda: tasks.score(lambda texts: TfidfVectorizer(analyzer=split_words).fit(texts)),
        "mean of word vectors": lambda: scored(baselines.mean_of(words())),
        "DAN": dan,
        "Siamese CBOW": lambda: scored(baselines.mean_of(baselines.siamese_cbow(be.Documents(reviews())))),
        "ConvDic, as in the paper": lambda: fitted(be.ConvDic(coordinates="one-hot", totals=False)),
        "ConvDic, default": lambda: fitted(be.ConvDic()),
        "ConvDic, word vectors": lambda: fitted(be.ConvDic(vectors=words())),
        "ParagraphVectors": lambda: fitted(be.ParagraphVectors()),
    }
    for form in ("uni", "bi", "combine"):
        found[f"SkipThought, {form}, untrained"] = lambda form=form: scored(thoughts(form).untrained())
        found[f"SkipThought, {form}, trained"] = lambda form=form: scored(thoughts(form))
    found["SkipThought, bi, expanded"] = lambda: scored(thoughts("bi").expand(words()))
    return found


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the methods whose names hold one of these words")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    show("method", *COLUMNS, "CPU seconds")
    for paper, figures in PAPERS.items():
        show(f"Published: {paper}", *(f"{figure or ''}" for figure in figures))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for method, measure in methods(given.data, Tasks(given.data), folder).items():
            if any(word in method for word in given.only):
                began, table = time.process_time(), 100 * measure()
                cells = {x.Index: f"{x.estimate:.1f} ± {(x.upper - x.lower) / 2:.1f}" for x in table.itertuples()}
                show(method, *(cells.get(column, "") for column in COLUMNS), f"{time.process_time() - began:.0f}")
