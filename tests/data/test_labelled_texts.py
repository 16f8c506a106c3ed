import numpy as np
import pandas as pd
import pytest

import bayesembed as be

TEXTS = ["the rain", "the goal", "", "wind"]


def labels_of(data):
    return [data.labels[code] if code >= 0 else None for code in data.codes]


@pytest.mark.parametrize(
    "source",
    [
        (TEXTS, [7, 2, None, 7]),
        ([text.split() for text in TEXTS], np.array([7, 2, np.nan, 7])),
        (be.Corpus(TEXTS), pd.array([7, 2, None, 7])),
        (dict(zip("abcd", TEXTS, strict=True)), {"d": 7, "a": 7, "b": 2}),
        pd.DataFrame({"Label": [7, 2, None, 7], "text ": TEXTS}),
        {"text": TEXTS, "label": [7, 2, " ", 7]},
    ],
)
def test_every_form_gives_the_same_texts_and_typed_labels(source):
    read = be.LabelledTexts(source)
    for data in (read, be.LabelledTexts.from_dataset(read.to_dataset())):
        assert data.corpus.texts.tolist() == TEXTS
        assert (data.labels.tolist(), data.labels.dtype.kind) == ([2, 7], "i")
        assert labels_of(data) == [7, 2, None, 7]


def test_a_file_is_read_as_a_spreadsheet_saves_it(tmp_path):
    (path := tmp_path / "posts.csv").write_text("\ufeffBody;Stars\r\nfine;5\r\nno idea;\r\n;\r\npoor; 1.0\r\n", "utf-8")
    assert labels_of(be.LabelledTexts(path, text="body", label="stars")) == [5, None, 1]
    with pytest.raises(be.DataError, match="`text=`"):
        be.LabelledTexts(path)


def test_labels_that_look_alike_stay_apart_with_a_note():
    data = be.LabelledTexts((TEXTS, ["Spam", "spam", 1, "1"]))
    assert labels_of(data) == ["Spam", "spam", 1, "1"]
    assert "separate labels" in repr(data)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((TEXTS, [1, 2]), "4 texts and 2 labels"),
        ((TEXTS, "abcd"), "flat list"),
        ((TEXTS, np.eye(4)), "flat list"),
        ((TEXTS, [[1], [2], [1, 2], []]), "only one label"),
        ((pd.Series(TEXTS, [3, 1, 0, 2]), pd.Series([1, 2, 1, 2])), "different indexes"),
        (TEXTS, r"\(texts, labels\)"),
        (pd.DataFrame({"text": TEXTS}), "no column 'label'"),
    ],
)
def test_bad_input_is_named(source, cause):
    with pytest.raises(be.DataError, match=cause):
        be.LabelledTexts(source)
