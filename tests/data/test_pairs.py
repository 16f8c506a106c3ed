from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayesembed as be

EN, DE = ["Red fox, red", "grey owl", "owl"], ["Roter Fuchs", "graue Eule", "Eule"]
SOURCES = [{"red": 2, "fox": 1}, {"grey": 1, "owl": 1}, {"owl": 1}]
TARGETS = [{"roter": 1, "fuchs": 1}, {"graue": 1, "eule": 1}, {"eule": 1}]
ROWS = '"Red fox, red",Roter Fuchs\ngrey owl,graue Eule\nowl,Eule\n'


def counted(bags):
    rows = bags.counts.toarray()
    return [{word: count for word, count in zip(bags.words, row, strict=True) if count} for row in rows]


@pytest.mark.parametrize(
    "arguments",
    [
        [pd.DataFrame({"id": [7, 8, 9], "en": EN, "de": DE})],
        [pd.DataFrame({" Target": DE, "note": ["a", "b", "c"], "SOURCE": EN})],
        [pd.DataFrame({"de": DE, "source": EN})],
        [{"en": [["red", "fox", "red"], ("grey", "owl"), {"owl"}], "de": DE}],
        [list(zip(EN, DE, strict=True))],
        [(EN, DE)],
        [pd.Series(EN), DE],
        [pd.DataFrame(SOURCES).fillna(0), pd.DataFrame(TARGETS).fillna(0).astype(pd.SparseDtype(int, 0))],
        [[pd.DataFrame(SOURCES).fillna(0), DE]],
        [be.Pairs(EN, DE)],
        [be.Pairs(pd.DataFrame(SOURCES).fillna(0), DE)],
        [be.Pairs(pd.DataFrame(SOURCES).fillna(0), DE).table],
    ],
)
def test_every_form_gives_the_same_bags(arguments):
    pairs = be.Pairs(*arguments)
    assert (counted(pairs.source), counted(pairs.target)) == (SOURCES, TARGETS)


@pytest.mark.parametrize(
    "text",
    [
        f"source,target\n{ROWS}",
        f"\ufeffOur phrases\n\nen,de\n{ROWS},\n".replace("\n", "\r\n"),
        "id;en;de\n1;Red fox, red;Roter Fuchs\n2;grey owl;graue Eule\n3;owl;Eule\n",
        "\ten\tde\n0\tRed fox, red\tRoter Fuchs\n1\tgrey owl\tgraue Eule\n2\towl\tEule\n",
        "source,tags\n\"['red', 'fox', 'red']\",roter;fuchs\ngrey owl,graue;eule\nowl,eule\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (path := tmp_path / "pairs.csv").write_bytes(text.encode())
    pairs = be.Pairs(path)
    assert (counted(pairs.source), counted(pairs.target)) == (SOURCES, TARGETS)
    assert not any("Set aside" in note for note in pairs.notes)


def test_columns_can_be_named_and_serve_for_new_pairs(tmp_path):
    table = pd.DataFrame({"de": DE, "fr": ["renard", "hibou gris", "hibou"], "en": EN})
    table.to_excel(tmp_path / "pairs.xlsx", index=False)
    for source in (table, tmp_path / "pairs.xlsx"):
        pairs = be.Pairs(source, columns=("en", "de"))
        assert counted(pairs.source) == SOURCES
        assert counted(pairs.like(source).target) == TARGETS
    assert counted(pairs.like(pairs.table).target) == TARGETS


def test_a_file_without_a_header_is_refused(tmp_path):
    (path := tmp_path / "pairs.tsv").write_text("the red fox runs\tder rote Fuchs rennt\nowl\tEule\n")
    with pytest.raises(be.DataError, match="no row of column names"):
        be.Pairs(path)


def test_empty_bags_are_set_aside_with_a_note():
    pairs = be.Pairs(pd.DataFrame({"source": ["a", "?!", "c", None], "target": ["x", "y", [], "z"]}, index=[*"pqrs"]))
    assert pairs.index.tolist() == ["p"]
    assert pairs.notes == ("Set aside 3 pairs with no word on one side: rows 'q', 'r', 's'.",)
    assert be.Pairs(np.eye(3), sparse.diags_array([1.0, 0, 2])).index.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([pd.DataFrame({"en": EN, "de": DE, "fr": DE})], r"those are \['en', 'de', 'fr'\]"),
        ([np.eye(3)], "two count matrices, not a ndarray"),
        ([np.eye(3), np.eye(4)], "3 sources and 4 targets"),
        ([np.eye(2), np.array([[1, 0], [0, -2]])], "Row 1 .* has -2.0 in column 1"),
        ([pd.DataFrame(SOURCES), DE], "has nan in column 'grey'"),
        ([pd.DataFrame({"id": EN, "n": 1}), DE], "'id' do not hold counts"),
        ([pd.Series(EN), pd.Series(DE)[::-1]], "different orders"),
        ([["", "!"], ["a", "b"]], "No pair has a word"),
        ([pd.DataFrame(columns=["source", "target"])], "no pairs"),
        (["absent.csv"], "no file"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(be.DataError, match=message):
        be.Pairs(*arguments)


def test_new_bags_are_read_with_the_fitted_words():
    bags = be.Pairs(pd.DataFrame(SOURCES).fillna(0), DE).source
    forms = "owl, zebra RED red", ["red", "zebra", "owl", "red"], {"owl": 1, "red": 2, "zebra": 1}
    read = [bags.like([form]) for form in forms] + [bags.like(pd.DataFrame([forms[2]]))]
    assert [(counted(each), *each.unseen) for each in read] == 4 * [([{"red": 2, "owl": 1}], 1)]
    for vector in ([2, 0, 0, 1], np.array([2, 0, 0, 1]), sparse.csr_array([[2, 0, 0, 1]])):
        assert counted(bags.like([vector])) == [{"red": 2, "owl": 1}]
    with pytest.raises(be.DataError, match="each of the 4 fitted words, not 3"):
        bags.like([[1, 2, 3]])
    with pytest.raises(be.DataError, match="Give counts, not texts"):
        be.Pairs(np.eye(2), np.eye(2)).source.like(["owl"])


TOKENS = st.lists(st.sampled_from(["oak", "Oak", "New York", "木", "7"]), min_size=1, max_size=5)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TOKENS, TOKENS), min_size=1, max_size=5))
def test_tokens_are_counted_as_given_and_survive_saving(rows):
    pairs = be.Pairs(rows)
    loaded = be.Pairs.from_dataset(pairs.to_dataset())
    assert counted(loaded.source) == [Counter(source) for source, _ in rows]
    assert counted(loaded.target) == [Counter(target) for _, target in rows]
    pd.testing.assert_frame_equal(loaded.table, pairs.table, check_index_type=False)
    assert len(set(pairs.source.fingerprints())) == len({tuple(sorted(source)) for source, _ in rows})
