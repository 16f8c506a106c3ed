"""Readers of the public sets of text. Each takes the data folder.

Texts come as strings. `tokenised` gives a peer the very words that bayesembed would read.
"""

import gzip
import re
import tarfile
import zipfile

import pandas as pd

from bayesembed.data.tokens import split_words

SIMILARITY_FILES = {
    "wordsim-353": "EN-WS-353-ALL.txt",
    "simlex-999": "EN-SIMLEX-999.txt",
    "rare-words": "EN-RW-STANFORD.txt.gz",
}


def tokenised(texts):
    return [split_words(text) for text in texts]


def gcide(data):
    """One text for each entry of the dictionary, without its pronunciations and what stands in square brackets."""
    text = gzip.decompress((data / "gcide/raw/gcide.dict.dz").read_bytes()).decode(errors="replace")
    marks = re.compile(r"\\[^\\\n]*\\(?:\s+\([^()]*\))?|\[(?:[^][]|\[[^][]*\])*\]")
    entries = (" ".join(marks.sub(" ", entry).split()) for entry in re.split(r"\n\n(?=\S)", text))
    return [entry for entry in entries if entry]


def imdb(data):
    """A table of reviews: `text`, `label` ("pos" or "neg") and `split` ("train" or "test")."""
    rows = {}
    with tarfile.open(data / "imdb/raw/aclImdb-subset.tar.gz") as archive:
        for member in archive:
            if found := re.search(r"(train|test)/(pos|neg)/\d+_\d+\.txt$", member.name):
                text = archive.extractfile(member).read().decode().replace("<br />", " ")
                rows[member.name] = text, found[2], found[1]
    table = pd.DataFrame([rows[name] for name in sorted(rows)], columns=["text", "label", "split"])
    return table.sample(frac=1, random_state=0, ignore_index=True)


def brown(data):
    """A table of sentences in their order: `text`, `document` and `genre`."""
    with zipfile.ZipFile(data / "brown/raw/brown.zip") as archive:
        genres = dict(map(str.split, archive.read("brown/cats.txt").decode().splitlines()))
        rows = [
            (" ".join(token.rpartition("/")[0] for token in line.split()), document, genre)
            for document, genre in genres.items()
            for line in archive.read(f"brown/{document}").decode().splitlines()
            if line.strip()
        ]
    return pd.DataFrame(rows, columns=["text", "document", "genre"])


def state_of_the_union(data):
    """A table of speeches: `text`, `year`, `authors`, `party` and more."""
    return pd.read_csv(data / "state-of-the-union/speeches.csv.gz")


def similarities(data, name):
    """A table of `word`, `other` and `score`, in lower case. `name` is one of SIMILARITY_FILES."""
    path = data / name / "raw" / SIMILARITY_FILES[name]
    table = pd.read_csv(path, sep=r"\s+", names=["word", "other", "score"], keep_default_na=False)
    return table.assign(word=table.word.str.lower(), other=table.other.str.lower())


def analogies(data):
    """A table of `a`, `b`, `c`, `d` and `section`, in lower case: a is to b as c is to d."""
    text = gzip.decompress((data / "google-analogies/raw/questions-words.txt.gz").read_bytes()).decode().lower()
    sections = [section.strip().splitlines() for section in text.split(":")[1:]]
    rows = [(*line.split(), name) for name, *lines in sections for line in lines]
    return pd.DataFrame(rows, columns=["a", "b", "c", "d", "section"])
