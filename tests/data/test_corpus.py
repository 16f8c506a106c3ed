"""Texts become numbered words, in any script."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.tokens import split_words

ENGLISH = [
    "The bill for the fire system is in the post, and I think that it is due to arrive.",
    "A man with a hat said that the war of words will die down in the den.",
]
GERMAN = [
    "Die Rechnung ist in der Post, und ich habe das Geld nicht.",
    "Der Hund und die Katze sind mit dem Ball zu den Nachbarn gelaufen.",
]
seeded = settings(deadline=None, derandomize=True, max_examples=100)


def words(corpus):
    return [corpus.vocabulary[part].tolist() for part in np.split(corpus.tokens, corpus.starts[1:-1])]


@pytest.mark.parametrize("source", [["red fox", "grey owl"], [["red", "fox"], ["grey", "owl"]]])
def test_a_small_corpus_stays_whole(source):
    corpus = Corpus(source)
    assert corpus.vocabulary.tolist() == ["fox", "grey", "owl", "red"]
    assert (corpus.tokens.tolist(), corpus.starts.tolist(), corpus.notes) == ([3, 0, 1, 2], [0, 2, 4], ())
    assert (corpus.tokens.dtype, corpus.starts.dtype, corpus.tokens.flags.writeable) == (np.int32, np.int64, False)


def test_empty_texts_keep_their_rows_and_labels():
    corpus = Corpus(pd.Series([["rain", "wind"], [], None, np.nan, "Sun, sun!", 2011], index=list("uvwxyz")))
    assert corpus.texts.to_dict() == {"u": "rain wind", "v": "", "w": "", "x": "", "y": "sun sun", "z": "2011"}
    assert corpus.counts().sum(axis=1).tolist() == [2, 0, 0, 0, 2, 1]
    assert corpus.describe() == "A corpus of 6 texts (3 empty), with 5 tokens of 4 distinct words."


def test_a_corpus_may_have_no_word():
    corpus = Corpus(["", "?!"], min_texts=2)
    assert (corpus.counts().shape, corpus.texts.tolist()) == ((2, 0), ["", ""])
    assert "vocabulary is empty" in corpus.notes[0]
    assert corpus.encode(["fox"])[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("W12, word3 (2011) cost_code", "w12 word3 2011 cost_code"),
        ("Don\u2019t take Ann's l'eau", "don't take ann s l eau"),
        ("Straße STRASSE \uff21\uff22 \ufb01n cafe\u0301 İzmir", "strasse strasse ab fin café izmir"),
        ("हिन्दी भाषा की किताब।", "हिन्दी भाषा की किताब"),
        ("预算会议。iPhone手机 水", "预算 算会 会议 iphone 手机 水"),
        ("東京のコーヒー", "東京 の コー ーヒ ヒー"),
        ("น้ำดี", "น้ํา าดี"),
        ("회의 예산", "회의 예산"),
        ("مَدْرَسَة مـدرسة", "مدرسة مدرسة"),
        ("क्\u200dष ok\ufe0f", "क्ष ok"),
    ],
)
def test_words_are_found_in_any_script(text, expected):
    assert split_words(text) == expected.split()


@seeded
@given(st.text("ab nt'_1-.Z\n"))
def test_the_quick_path_for_ascii_agrees_with_the_general_one(text):
    assert [*split_words(text), "é"] == split_words(text + " é")


def test_english_loses_its_own_stop_words_only():
    corpus = Corpus(ENGLISH)
    assert {"bill", "fire", "system", "hat", "war", "die", "den", "man"} <= set(corpus.vocabulary)
    assert not {"the", "is", "and", "a", "of"} & set(corpus.vocabulary)
    assert "'en'" in corpus.notes[0]


@pytest.mark.parametrize(
    ("texts", "code", "kept", "dropped"),
    [
        (GERMAN, "de", "rechnung", "die und"),
        (ENGLISH + GERMAN, "de+en", "bill", "the der"),
        (["El trabajo de la ciudad es que los niños y las niñas van a jugar en el parque"], "es", "trabajo", "de que"),
        (["Le budget de la ville et les impôts des habitants sont en hausse à Paris"], "fr", "ville", "de les"),
        (["राम के घर में एक किताब है और वह सीता की मेज से नीचे गिरने को है"], "hi", "किताब", "के में"),
        (["私は東京の会議に出て、資料を読み、予算が足りないと電話で言った"], "ja", "予算", "の を"),
        (["我们没有一个预算。他们自己可以开会。这个就是问题。因为什么"], "zh", "预算", "我们 他们"),
    ],
)
def test_stop_words_follow_the_languages_of_the_corpus(texts, code, kept, dropped):
    corpus = Corpus(texts)
    assert repr(code) in corpus.notes[0]
    assert kept in corpus.vocabulary
    assert not set(dropped.split()) & set(corpus.vocabulary)


@pytest.mark.parametrize(
    ("choice", "left"), [(None, "the fox und"), ("en", "fox und"), ("en+de", "fox"), (["FOX"], "the und")]
)
def test_the_user_chooses_stop_words(choice, left):
    assert Corpus(["The fox und"], stop_words=choice).texts.tolist() == [left]


def test_tokens_are_taken_as_they_are():
    tokens = [text.split() for text in ENGLISH] + [["New York", "U.S."]]
    assert words(Corpus(tokens)) == tokens


def test_pruning_says_what_went_and_a_copy_keeps_its_vocabulary():
    texts = ["owl owl owl fox elk", "fox elk yak", "fox"]
    assert Corpus(texts, min_texts=2).texts.tolist() == ["fox elk", "fox elk", "fox"]
    few = Corpus(Corpus(texts), max_words=2)
    assert few.texts.tolist() == ["owl owl owl fox", "fox", "fox"]
    assert few.notes == ("Set aside the 2 rarest words. To keep more, raise `max_words`.",)
    many = [[f"w{number}" for number in range(20_005)]]
    assert (Corpus(many).n_words, Corpus(Corpus(many, max_words=None)).n_words) == (20_000, 20_005)


def test_new_texts_are_read_like_the_old():
    corpus = Corpus(["red fox", "grey owl"])
    tokens, starts = corpus.encode(["RED lamp, owl!", None, ["fox", "Fox"], np.nan])
    assert (tokens.tolist(), starts.tolist()) == ([3, 2, 0], [0, 2, 2, 3, 3])
    assert corpus.encode("grey fox")[0].tolist() == [1, 0]
    assert corpus.encode([])[1].tolist() == [0]


def test_joined_tokens_encode_back():
    corpus = Corpus([["New York", "U.S.", "New"], ["a b", "a", "b c"], ["a", "b c"]]).take([0, 2])
    assert corpus.encode(corpus.texts)[0].tolist() == corpus.tokens.tolist()


@seeded
@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_any_texts_encode_to_their_own_tokens(texts):
    corpus = Corpus(texts)
    for again in (texts, corpus.texts):
        tokens, starts = corpus.encode(again)
        assert (tokens.tolist(), starts.tolist()) == (corpus.tokens.tolist(), corpus.starts.tolist())


@seeded
@given(st.lists(st.lists(st.sampled_from("abcdef")), min_size=1, max_size=6), st.integers(1, 3))
def test_counts_match_counting_by_hand(texts, least):
    corpus = Corpus(texts, min_texts=least)
    uses = Counter(word for text in texts for word in text)
    kept = sorted((w for w in uses if sum(w in text for text in texts) >= least), key=lambda w: (-uses[w], w))
    assert corpus.vocabulary.tolist() == kept
    assert corpus.counts().toarray().tolist() == [[text.count(word) for word in kept] for text in texts]


def test_the_vocabulary_ignores_the_hash_seed():
    script = "from bayesembed.data.corpus import Corpus; print(Corpus([{'fig', 'plum', 'pear'}]).tokens)"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "[0 1 2]\n"


def test_other_tokens_leave_the_original_alone():
    corpus, tokens = Corpus(["red fox", "grey owl"]), np.array([0, 0, 3, 2], dtype=np.int32)
    assert corpus.with_tokens(tokens).texts.tolist() == ["fox fox", "red owl"]
    assert corpus.texts.tolist() == ["red fox", "grey owl"]
    assert tokens.flags.writeable
    with pytest.raises(DataError, match="from 0 to 3"):
        corpus.with_tokens([0, 0, 0, 4])


def test_a_file_holds_one_text_a_line(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_bytes("\ufeffRed fox\r\n\r\ncafé\fowl\r\n".encode())
    assert Corpus(path).texts.tolist() == ["red fox", "", "café owl"]
    path.write_bytes("café".encode("latin-1"))
    with pytest.raises(DataError, match="not UTF-8"):
        Corpus(str(path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("texts.CSV", "1,the red fox runs", "is a table"), ("Inbox", "From -\nFrom: ann@x.org\n\nfox", "mailbox")],
)
def test_tables_and_mail_are_not_read_as_lines(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=message):
        Corpus(tmp_path / name)


@pytest.mark.parametrize("texts", [{("a", 1): "Red fox", 7: "", "7": "预算 fox"}, [""]])
def test_a_corpus_survives_netcdf(texts, tmp_path):
    corpus = Corpus(texts)
    corpus.to_dataset().to_netcdf(tmp_path / "corpus.nc", engine="h5netcdf")
    loaded = Corpus.from_dataset(xr.load_dataset(tmp_path / "corpus.nc", engine="h5netcdf"))
    assert (words(loaded), loaded.index.tolist(), loaded.notes) == (words(corpus), corpus.index.tolist(), corpus.notes)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("a secret sentence " * 50, {}, "put a single text in a list"),
        ([], {}, "no texts"),
        (pd.DataFrame({"en": ["secret"], "de": ["secret"]}), {}, "Give the column"),
        (["fox", b"secret"], {}, "row 1, of type bytes"),
        ([["fox"], [], ["secret", 3]], {}, "row 2 holds a token of type int"),
        ([[["secret"]]], {}, "row 0, of type list"),
        (["fox"], {"stop_words": "klingon"}, "no language 'klingon'"),
        (["fox"], {"max_words": 0}, "`max_words` must be"),
        (["fox"], {"min_texts": 0.5}, "`min_texts` must be"),
    ],
)
def test_bad_input_is_named_but_never_quoted(source, options, message):
    with pytest.raises(DataError, match=message) as caught:
        Corpus(source, **options)
    assert "secret" not in str(caught.value)


def test_novel_words_are_counted_unless_rare_words_are_pruned():
    texts, new = ["the red fox", "red owl"], ["the badger red badger with", "fox"]
    corpus = Corpus.from_dataset(Corpus(texts, stop_words=["the"]).to_dataset())
    assert corpus.like(new).novel.tolist() == [2, 0]
    assert corpus.like(new).take([1, 0]).novel.tolist() == [0, 2]
    assert Corpus(texts, min_texts=2).like(new).novel.tolist() == [0, 0]
