"""Measure what all models of words share. `reading` and `gensim` need gensim.

python benchmarks/word_verbs.py DATA {reading,gensim,alarms,swaps,ranking}
"""

import argparse
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import text_sets

import bayesembed as be
from bayesembed.data.corpus import running_text
from bayesembed.models.text.words import fit as fit_module
from bayesembed.models.text.words.shift import compare_contexts


def seconds(call, *arguments, repeats=1, **options):
    """The least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call(*arguments, **options)
        times.append(time.process_time() - start)
    return round(min(times), 2)


def reviews(data):
    return text_sets.imdb(data).query("split == 'train'").text.tolist()


def reading(data, folder):
    from gensim.models.word2vec import LineSentence, Word2Vec

    for name, texts in (("gcide", text_sets.gcide(data)), ("imdb", reviews(data))):
        lists = text_sets.tokenised(texts)
        (path := folder / "texts.txt").write_text("\n".join(map(" ".join, lists)))
        for form, ours, theirs in (("lists", lists, lists), ("file", path, LineSentence(path))):
            print(name, sum(map(len, lists)), form, seconds(running_text, ours, 5, repeats=3), end=" ")
            print("gensim", seconds(lambda source: Word2Vec().build_vocab(source), theirs, repeats=3), flush=True)


def gensim(data, folder):
    """Each reads the other's files, and both score the same vectors."""
    from gensim.models import KeyedVectors

    fit = be.SkipGram(50, epochs=2).fit(reviews(data)[:10_000], engine="point", threads=1, progress=False)
    for binary in (False, True):
        fit.save_word2vec(folder / "ours", binary)
        theirs = KeyedVectors.load_word2vec_format(folder / "ours", binary=binary)
        theirs.save_word2vec_format(folder / "theirs", binary=binary)
        print("binary" if binary else "text", be.read_word2vec(folder / "theirs").vectors().equals(fit.vectors()))
    pairs = data / "wordsim-353/raw/EN-WS-353-ALL.txt"
    questions = data / "google-analogies/raw/questions-words.txt.gz"
    _, spearman, dropped = theirs.evaluate_word_pairs(pairs)
    print(be.evaluate.word_similarity(fit, pairs), f"gensim {spearman[0]}, {dropped}% dropped", sep="\n")
    table = be.evaluate.analogies(fit, questions)
    sections = theirs.evaluate_word_analogies(questions)[1]
    print(table.assign(right=table.accuracy * table.questions, gensim=[len(x["correct"]) for x in sections]))
    asked = text_sets.analogies(data).loc[lambda x: x[list("abcd")].isin(theirs.index_to_key).all(axis=1)][::5]
    answers = [theirs.most_similar_cosmul([b, c], [a], topn=1)[0][0] for a, b, c, *_ in asked.to_numpy()]
    print("3CosMul", be.evaluate.analogies(fit, asked, method="mul").accuracy["all"], np.mean(answers == asked.d))


def tested(first, second, seed):
    corpora = running_text(first, 5), running_text(second, 5)
    shared = corpora[0].vocabulary.intersection(corpora[1].vocabulary, sort=False)
    table = compare_contexts(*corpora, shared, np.arange(len(shared)), 5, 0.05, seed).set_axis(shared)
    uses = np.minimum(*(corpus.uses[corpus.vocabulary.get_indexer(shared)] for corpus in corpora))
    return table.assign(uses=pd.cut(uses, [4, 9, 19, 49, np.inf]), changed=table.q_value <= 0.05)


def alarms(data, folder, splits=10):
    """Random splits of one corpus."""
    sets = {"addresses": running_text(text_sets.state_of_the_union(data).text)}
    sets["reviews"] = running_text(reviews(data)[:5000])
    rng = np.random.default_rng(0)
    for name, whole in sets.items():
        for share in (0.5, 0.1):
            masks = [rng.permutation(whole.n_texts) < share * whole.n_texts for _ in range(splits)]
            tables = [tested(whole.take(mask), whole.take(~mask), seed) for seed, mask in enumerate(masks)]
            rates = pd.concat(tables).groupby("uses").p_value.agg(lambda p: np.mean(p <= 0.05)).round(3).tolist()
            print(name, share, "p <= 0.05:", rates, "marked:", [int(x.changed.sum()) for x in tables], flush=True)


def swaps(data, folder):
    """Halves of one corpus, in the second of which 60 pairs of words are swapped."""
    corpus, rng, tables = running_text(reviews(data)[:5000]), np.random.default_rng(0), []
    for seed in range(2):
        swapped = np.unique(np.geomspace(100, 6000, 120).astype(int)).reshape(2, -1, order="F")
        numbers, mask = np.arange(corpus.n_words), rng.random(corpus.n_texts) < 0.5
        numbers[swapped] = swapped[::-1]
        table = tested(corpus.take(mask), corpus.with_tokens(numbers[corpus.tokens]).take(~mask), seed)
        tables.append(table.assign(swapped=table.index.isin(corpus.vocabulary[swapped.ravel()])))
    print(pd.concat(tables).groupby(["swapped", "uses"]).agg({"changed": ["sum", "size"], "shift": "median"}))


def ranking(data, folder):
    """With about 50,000 words, 100 dimensions and 200 draws."""
    fit = be.SkipGram(min_count=4, epochs=1).fit(text_sets.gcide(data), threads=1, progress=False)
    words = fit.data.vocabulary[[500, 5000, 40_000]]
    fit.rank(word=words[0], candidates=words)
    print(fit.data.n_words, "words")
    calls = {f"rank {word}": lambda word=word: fit.rank(word=word) for word in words}
    calls |= {"analogy": lambda: fit.analogy("man", "king", "woman"), "senses": lambda: fit.senses("spring")}
    for name, call in calls.items():
        tracemalloc.start()
        print(name, seconds(call), "s", tracemalloc.get_traced_memory()[1] // 10**6, "MB", flush=True)
        tracemalloc.stop()
    screened, fit_module._SCREENED_ABOVE = fit.rank(word=words[0]), np.inf
    print("without screening", seconds(lambda: pd.testing.assert_frame_equal(fit.rank(word=words[0]), screened)), "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["reading", "gensim", "alarms", "swaps", "ranking"])
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        globals()[given.what](given.data, Path(folder))
