from functools import reduce
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.numerics.ngrams import subword_buckets


def fnv(piece):
    return reduce(lambda code, byte: (code ^ byte) * 16777619 % 2**32, piece.encode(), 2166136261)


def test_hashes_are_the_published_ones():
    assert 0xBF9CF968 % 1_000_003 in subword_buckets(["foobar"], 6, 6, 1_000_003)[0]
    assert subword_buckets(["a"], 1, 1, 1_000_003)[0].tolist() == [0xE40C292C % 1_000_003]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("aé語🙂", max_size=7), max_size=4), st.integers(1, 4), st.integers(0, 7))
def test_buckets_are_those_of_the_slices_of_each_marked_word(words, shortest, longest):
    rows, starts = subword_buckets(words, shortest, longest, 997)
    for word, (start, end) in zip(words, pairwise(starts), strict=True):
        marked = f"<{word}>"
        pieces = [marked[i : i + n] for n in range(shortest, longest + 1) for i in range(len(marked) - n + 1)]
        assert sorted(rows[start:end]) == sorted(fnv(each) % 997 for each in pieces if each not in ("<", ">", marked))
    assert starts[-1] == len(rows)
