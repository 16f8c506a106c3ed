"""A corpus is the same however it is cut into pieces, and wherever its tokens lie."""

import gzip
import tracemalloc
from collections import Counter
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesembed as be
from bayesembed.data import numbering, spool
from bayesembed.data.corpus import Corpus, running_text
from bayesembed.data.errors import DataError
from bayesembed.data.tokens import split_words

ENGLISH = ["The bill for the fire is in the post, and I think that it is due to arrive.", "A bill of the post"]
LETTERS = "aAbnt'\u2019_1 ,.<\té\u0307\u0338I预算。\xa0\xad"
seeded = settings(deadline=None, derandomize=True, max_examples=40)


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with mock.patch.multiple(spool, PIECE=3, MOST_HELD=7), mock.patch.object(numbering, "_BATCH", 5):
        yield


def words(corpus):
    return [corpus.vocabulary[corpus.tokens_of(text)].tolist() for text in range(corpus.n_texts)]


@seeded
@given(st.lists(st.text(LETTERS, max_size=40), min_size=1, max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_strings_and_lines_are_split_as_each_would_be_alone(tmp_path_factory, texts, ending):
    content = ending.join(texts) + ending * (not texts[-1])
    (path := tmp_path_factory.getbasetemp() / "texts.txt.gz").write_bytes(gzip.compress(content.encode()))
    wanted = list(map(split_words, texts))
    for source in (texts, iter(texts), path, iter(wanted), [*wanted[:1], *texts[1:]]):
        assert words(running_text(source)) == wanted


@seeded
@given(st.lists(st.lists(st.sampled_from("abcdef")), min_size=1, max_size=6), st.integers(1, 3), st.data())
def test_pruning_and_taking_agree_with_lists(texts, least, data):
    uses, spread = Counter(x for text in texts for x in text), Counter(x for text in texts for x in set(text))
    corpus = running_text(texts, least)
    assert words(corpus) == [[x for x in text if uses[x] >= least] for text in texts]
    assert corpus.uses.tolist() == sorted((n for n in uses.values() if n >= least), reverse=True)
    assert running_text(corpus, least) is corpus
    assert words(Corpus(texts, min_texts=least)) == [[x for x in text if spread[x] >= least] for text in texts]
    rows = data.draw(st.lists(st.integers(0, len(texts) - 1), min_size=1))
    assert words(corpus.take(rows)) == [words(corpus)[row] for row in rows]


@seeded
@given(
    st.lists(
        st.lists(
            st.builds(
                str.__add__, st.sampled_from(["", *("a" * x for x in (7, 15, 31, 40))]), st.text("ab\0é", max_size=2)
            )
        ),
        min_size=1,
    )
)
def test_tokens_that_differ_only_late_stay_apart(texts):
    with mock.patch.object(numbering, "_BATCH", 1000):
        assert words(running_text(texts)) == texts


def test_running_text_undoes_the_defaults_but_not_the_users_options():
    whole = list(map(split_words, ENGLISH))
    assert "the" not in Corpus(ENGLISH).vocabulary
    assert words(running_text(Corpus(Corpus(ENGLISH)))) == whole
    assert words(running_text(Corpus(ENGLISH).take([1]))) == whole[1:]
    assert "the" not in running_text(Corpus(ENGLISH, stop_words="en")).vocabulary
    for corpus in (Corpus(ENGLISH, min_texts=2), Corpus(Corpus(ENGLISH), min_texts=2)):
        assert running_text(corpus).vocabulary.tolist() == ["the", "bill", "post"]
    many = [[f"w{number}" for number in range(20_005)]]
    with mock.patch.object(spool, "PIECE", 10_000):
        assert [running_text(Corpus(many, **x)).n_words for x in ({}, {"max_words": 20_000})] == [20_005, 20_000]


def test_a_fault_far_into_a_stream_names_its_row():
    with pytest.raises(DataError, match="row 20 holds a token of type int"):
        Corpus([row] if row == 20 else ["fox"] for row in range(30))


@pytest.mark.system
def test_one_enormous_line_takes_little_memory(tmp_path):
    (path := tmp_path / "line.txt").write_text("red fox grey owl " * 200_000)
    with mock.patch.multiple(spool, PIECE=2**13, MOST_HELD=2**14), mock.patch.object(numbering, "_BATCH", 2**14):
        tracemalloc.start()
        corpus = running_text(Corpus(path, stop_words=["red"], min_texts=1).take([0, 0]), 5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < corpus.tokens.nbytes / 4
    np.testing.assert_array_equal(corpus.tokens, np.tile([0, 1, 2], 400_000))


@pytest.mark.system
def test_a_fit_is_saved_with_its_tokens_after_the_netcdf(tmp_path):
    fit = be.SPPMI(2, min_count=1).fit(ENGLISH, engine="point", progress=False)
    fit.save(path := tmp_path / "fit.nc")
    assert "tokens" not in xr.load_dataset(path, group="data", engine="h5netcdf")
    assert words(be.load(path).data) == words(fit.data)
    content = bytearray(path.read_bytes())
    content[-50] ^= 1
    (path := tmp_path / "changed.nc").write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        be.load(path)
