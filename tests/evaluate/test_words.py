import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, cosine

import bayesembed as be
from bayesembed.models.text.words.given import GivenVectors

RNG = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(40)]
# Word 2i + 1 is word 2i moved along one direction, with noise.
STEMS = RNG.normal(size=(20, 1, 10)) + np.array([[0], [1]]) + 0.6 * RNG.normal(size=(20, 2, 10))
VECTORS = pd.DataFrame(STEMS.reshape(40, 10), WORDS)
PAIRS = [
    (a, b, round(RNG.normal(1 - cosine(*VECTORS.loc[[a, b]].values), 0.3), 1)) for a, b in itertools.pairwise(WORDS)
]
QUESTIONS = [(*WORDS[i : i + 2], *WORDS[j : j + 2]) for i, j in itertools.permutations(range(0, 14, 2), 2)]


def test_similarity_is_spearmans_and_counts_what_it_drops():
    cosines = [1 - cosine(*VECTORS.loc[[a, b]].values) for a, b, _ in PAIRS]
    found = be.evaluate.word_similarity(VECTORS, [*((a.upper(), b, x) for a, b, x in PAIRS), ("w1", "owl", 3)])
    assert found["spearman"] == pytest.approx(stats.spearmanr(cosines, [x for *_, x in PAIRS]).statistic)
    assert (found["pairs"], found["dropped"]) == (39, 1)


@pytest.mark.slow
def test_the_interval_covers_the_correlation_of_all_pairs():
    rng, cosines = np.random.default_rng(1), np.corrcoef(VECTORS)
    vectors = GivenVectors.of(VECTORS.sub(VECTORS.mean(axis=1), axis=0))

    def rated(count):
        first, step = rng.integers(40, size=count), rng.integers(1, 40, count)
        second = (first + step) % 40
        score = rng.normal(cosines[first, second], 0.3)
        return pd.DataFrame({"word": VECTORS.index[first], "other": VECTORS.index[second], "score": score})

    truth = be.evaluate.word_similarity(vectors, rated(100_000))["spearman"]
    found = pd.DataFrame([be.evaluate.word_similarity(vectors, rated(60)) for _ in range(300)])
    assert np.mean((found["lower"] < truth) & (truth < found["upper"])) == pytest.approx(0.9, abs=0.055)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{} {} {}"),
        ("# rated\n", "{}\t{}\t{}"),
        ("Word 1,Word 2,Human\n", "{},{},{}"),
        ("w1\tw2\tPOS\tSimLex999\n", "{}\t{}\tN\t{}"),
    ],
)
def test_the_usual_files_of_pairs(tmp_path, header, line):
    (path := tmp_path / "pairs.txt").write_text(header + "\n".join(line.format(*pair) for pair in PAIRS))
    pd.testing.assert_series_equal(*(be.evaluate.word_similarity(VECTORS, each) for each in (path, PAIRS)))


@pytest.mark.parametrize("first", ["Ratings,,", "w1,,3", "w1,w2,n/a"])
def test_a_bad_first_line_is_not_taken_for_a_header(tmp_path, first):
    (path := tmp_path / "pairs.csv").write_text(first + "".join(f"\n{a},{b},{x}" for a, b, x in PAIRS))
    with pytest.raises(be.DataError, match="ine 1 of"):
        be.evaluate.word_similarity(VECTORS, path)


@pytest.mark.parametrize("method", ["add", "mul"])
def test_analogies_agree_with_a_plain_search(tmp_path, method):
    def answer(*question):
        others = VECTORS.drop(list(question))
        a, b, c = 1 - cdist(VECTORS.loc[list(question)], others, "cosine") / 2
        return others.index[np.argmax(b - a + c if method == "add" else b * c / (a + 0.001))]

    right = [answer(a, b, c) == d for a, b, c, d in QUESTIONS]
    lines = [" ".join(question).upper() for question in QUESTIONS]
    (path := tmp_path / "questions").write_text(
        "\n".join([": one", *lines[:12], ": two", *lines[12:], ": lost", "w0 w1 w2 owl"])
    )
    table = be.evaluate.analogies(VECTORS, path, method=method)
    assert 0 < np.mean(right) < 1
    assert table.index.tolist() == ["one", "two", "lost", "all"]
    np.testing.assert_allclose(table["accuracy"], [np.mean(right[:12]), np.mean(right[12:]), np.nan, np.mean(right)])
    assert table[["questions", "dropped"]].to_numpy().tolist() == [[12, 0], [30, 0], [0, 1], [42, 1]]
    assert be.evaluate.analogies(VECTORS, QUESTIONS, max_words=4).loc["all", "questions"] == 2


@pytest.mark.parametrize(
    ("vectors", "pairs", "cause"),
    [
        (VECTORS.values, PAIRS, "not a ndarray"),
        (VECTORS.reset_index(), PAIRS, "as its index"),
        (VECTORS[:3], PAIRS, "Only 2 of the 39"),
        (VECTORS, [("w1", "w2")], "two words and a rating"),
        (VECTORS, [*PAIRS, ("w1", "w2", "high")], "row 39 is 'high'"),
        (VECTORS, [(a, b, 1) for a, b, _ in PAIRS], "ratings are equal"),
    ],
)
def test_bad_input_names_its_cause(vectors, pairs, cause):
    with pytest.raises(be.DataError, match=cause):
        be.evaluate.word_similarity(vectors, pairs)
