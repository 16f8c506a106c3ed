import gzip
import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayesembed as be
from bayesembed.data.vector_files import read_vectors, write_vectors

TABLE = pd.DataFrame([[1, 0.5], [-2, 0], [0.25, 3]], ["fox", "né", "42"], dtype="f4")
LINES = "fox 1 0.5\nné -2 0\n42 0.25 3\n".encode()
ROWS = [word.encode() + b" " + struct.pack("<2f", *row) for word, row in TABLE.iterrows()]


def read(tmp_path, content, name="vectors", **options):
    (path := tmp_path / name).write_bytes(content)
    return be.read_word2vec(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        b"3 2\n" + LINES,
        LINES,
        b"\xef\xbb\xbf3 2\r\n" + LINES.replace(b"\n", b" \r\n") + b"\r\n",
        LINES.replace(b" ", b"\t").strip(),
        b"3 2\n" + b"".join(ROWS),
        b"3 2\n" + b"\n".join(ROWS) + b"\n",
    ],
)
def test_each_format_is_told_by_its_contents(tmp_path, content):
    for fit in (read(tmp_path, content), read(tmp_path, gzip.compress(content), "vectors.gz")):
        pd.testing.assert_frame_equal(fit.vectors(), TABLE.rename_axis("word"))
    assert read(tmp_path, content, limit=2).vectors().index.tolist() == ["fox", "né"]


def test_files_are_written_as_word2vec_writes_them(tmp_path):
    fit = read(tmp_path, LINES)
    fit.save_word2vec(tmp_path / "out.txt")
    fit.save_word2vec(tmp_path / "out.bin.gz")
    assert (tmp_path / "out.txt").read_bytes() == b"3 2\n" + LINES
    assert gzip.decompress((tmp_path / "out.bin.gz").read_bytes()) == b"3 2\n" + b"\n".join(ROWS) + b"\n"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(max_size=4), min_size=1, max_size=5, unique=True), st.data(), st.booleans())
def test_any_words_and_numbers_come_back(tmp_path_factory, words, data, binary):
    vectors = data.draw(arrays("f4", (len(words), 3), elements=st.floats(-9, 9, width=32)))
    write_vectors(path := tmp_path_factory.getbasetemp() / "vectors", words, vectors, binary)
    table, _ = read_vectors(path, None)
    np.testing.assert_array_equal(table, vectors)
    assert all(old == new for old, new in zip(words, table.index, strict=True) if old.isalnum())


def test_words_with_spaces_and_repeats(tmp_path):
    write_vectors(path := tmp_path / "out", ["new york", "new_york", "a\nb"], TABLE.to_numpy(), False)
    assert read_vectors(path, None)[0].index.tolist() == ["new_york_", "new_york", "a_b"]
    fit = read(tmp_path, LINES + b". . . 1 1\nfox 9 9\n")
    assert fit.vectors([". . .", "fox"]).to_numpy().tolist() == [[1, 1], [1, 0.5]]
    assert "several: 'fox'" in repr(fit)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no vectors"),
        (b"4 2\n" + LINES, "promises 4 words"),
        (b"3 3\n" + LINES, "Line 2 .* 3 numbers"),
        (LINES + b"owl 1\n", "Line 4 .* 2 numbers"),
        (LINES + b"owl 1.5 2.5 3.5\n", "Line 4 .* 2 numbers"),
        (LINES + b"owl 1 nan\n", "'owl' has a missing"),
        (b"3 2\n" + b"".join(ROWS)[:-1], "cut short"),
        (LINES.decode().encode("utf-16"), "not UTF-8"),
        (LINES.replace(b"\n", b"\r"), "Line 1"),
        (b"just some words\n", "Line 1"),
        (b"9000000000 2\n" + LINES, "limit"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, content, cause):
    with pytest.raises(be.DataError, match=cause):
        read(tmp_path, content)


def test_read_vectors_say_what_they_lack(tmp_path):
    fit = read(tmp_path, LINES)
    assert fit.rank(word="fox").index.tolist() == ["42", "né"]
    assert "3 words in 2 dimensions" in repr(fit)
    with pytest.raises(TypeError, match="save_word2vec"):
        fit.save(tmp_path / "fit.nc")
