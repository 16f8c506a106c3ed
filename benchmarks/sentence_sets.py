"""Readers of the public sets of labelled sentences. Each takes the data folder."""

import csv
import zipfile

import pandas as pd

CLASSES = {
    "MR": ("mr-polarity/raw/sentence_polarity.zip", ("rt-polarity.pos", "rt-polarity.neg")),
    "SUBJ": ("subj/raw/subjectivity.zip", ("quote.tok.gt9.5000", "plot.tok.gt9.5000")),
}
SIMILARITIES = {"MSRpar": "MSRpar", "MSRvid": "MSRvid", "SMT-eur": "SMTeuroparl", "OnWN": "surprise.OnWN"}
_TABS = {"sep": "\t", "quoting": csv.QUOTE_NONE, "keep_default_na": False}


def classes(data, name):
    """A table of `text` and `label`. `name` is one of CLASSES."""
    path, labels = data / CLASSES[name][0], CLASSES[name][1]
    with zipfile.ZipFile(path) as archive:
        lines = {label: archive.read(f"{path.stem}/{label}").splitlines() for label in labels}
    rows = [(line.decode("utf-8" if name == "MR" else "latin-1"), label) for label in labels for line in lines[label]]
    return pd.DataFrame(rows, columns=["text", "label"])


def paraphrases(data):
    """The usual tables for training and for testing, of `label`, `text` and `other`."""
    layout = {"header": 0, "usecols": [0, 3, 4], "names": ["label", "text", "other"], **_TABS}
    paths = (data / f"msr-paraphrase/raw/msr-para-{part}.tsv.gz" for part in ("train", "val", "test"))
    *train, test = (pd.read_csv(path, **layout) for path in paths)
    return pd.concat(train, ignore_index=True), test


def similarities(data, name, split="test"):
    """A table of `text`, `other` and `score`. `name` is one of SIMILARITIES."""
    folder, name = data / "sts2012/raw" / split, SIMILARITIES[name]
    pairs = pd.read_csv(folder / f"STS.input.{name}.txt.gz", names=["text", "other"], **_TABS)
    return pairs.assign(score=pd.read_csv(folder / f"STS.gs.{name}.txt", header=None)[0])
