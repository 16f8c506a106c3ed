"""Word and paragraph vectors against gensim's, in words a second.

Both get the same lists of tokens and the same settings, and both are timed from there: building the vocabulary
counts. Ours is `engine="point"`. A word is a token of the raw text, once for each epoch.
"""

from functools import partial

import gensim
import pandas as pd
import text_sets

import bayesembed as be
from races.record import Lap, Race, compiling, timed

EPOCHS = 5
THEIRS = {"vector_size": 100, "window": 5, "negative": 5, "min_count": 5, "sample": 1e-3, "epochs": EPOCHS}
MODELS = {
    "skip-gram": (be.SkipGram(epochs=EPOCHS), partial(gensim.models.Word2Vec, sg=1, **THEIRS)),
    "CBOW": (be.CBOW(epochs=EPOCHS), partial(gensim.models.Word2Vec, sg=0, **THEIRS)),
    "skip-gram, hierarchical": (
        be.SkipGram(epochs=EPOCHS, hierarchical=True),
        partial(gensim.models.Word2Vec, sg=1, hs=1, **THEIRS | {"negative": 0}),
    ),
    "FastText": (be.FastText(epochs=EPOCHS), partial(gensim.models.FastText, sg=1, **THEIRS)),
}


def quality(vectors, data):
    rated = (text_sets.similarities(data, name) for name in ("wordsim-353", "simlex-999"))
    wordsim, simlex = (be.evaluate.word_similarity(vectors, pairs)["spearman"] for pairs in rated)
    right = be.evaluate.analogies(vectors, text_sets.analogies(data)).loc["all", "accuracy"]
    return f"wordsim {wordsim:.3f}, simlex {simlex:.3f}, analogies {right:.3f}"


def race(data, name, texts, method, threads):
    (model, peer), work = MODELS[method], EPOCHS * sum(map(len, texts))
    ours = partial(model.fit, engine="point", threads=threads, progress=False)
    loading = compiling(partial(ours, texts[:100]))
    fit, seconds = timed(ours, texts)
    our_lap = Lap("bayesembed", seconds, loading, quality(fit, data), work)
    trained, seconds = timed(peer, texts, workers=threads)
    vectors = pd.DataFrame(trained.wv.vectors, trained.wv.index_to_key)
    peers = [Lap("gensim", seconds, 0, quality(vectors, data), work)]
    return Race("Word vectors", f"{name}, {method}, {threads} thread{'s' * (threads > 1)}", 2, our_lap, peers, "words")


def paragraphs(texts):
    ours = partial(be.ParagraphVectors(epochs=EPOCHS).fit, engine="point", threads=1, progress=False)
    loading, work = compiling(partial(ours, texts[:100])), EPOCHS * sum(map(len, texts))
    tagged = [gensim.models.doc2vec.TaggedDocument(words, [number]) for number, words in enumerate(texts)]
    their_lap = Lap("gensim", timed(gensim.models.Doc2Vec, tagged, dm=0, workers=1, **THEIRS)[1], 0, "", work)
    our_lap = Lap("bayesembed", timed(ours, texts)[1], loading, "", work)
    return Race("Word vectors", "imdb, paragraph vectors, 1 thread", 2, our_lap, [their_lap], "words")


def races(data):
    reviews = text_sets.tokenised(text_sets.imdb(data).query("split == 'train'")["text"])
    for name, texts in (("gcide", text_sets.tokenised(text_sets.gcide(data))), ("imdb", reviews)):
        for method in ("skip-gram", "CBOW"):
            for threads in (1, 2):
                yield race(data, name, texts, method, threads)
    sentences = text_sets.tokenised(text_sets.brown(data)["text"])
    for method in ("skip-gram, hierarchical", "FastText"):
        yield race(data, "brown", sentences, method, 1)
    yield paragraphs(reviews)
