"""Tables of messages, in memory and on disk."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed.data.corpus import Corpus
from bayesembed.data.errors import DataError
from bayesembed.data.messages import Messages

ROWS = [("ann", "bob; cy;bob", "Budget, budget"), ("bob", "bob", "Café"), ("bob", None, None), ("ann", "bob;", "tax")]
READ = [["ann", ["bob", "cy"], "budget budget"], ["bob", [], "café"], ["bob", [], ""], ["ann", ["bob"], "tax"]]


def table(rows=ROWS, **options):
    return pd.DataFrame(rows, columns=["sender", "recipients", "text"], **options)


def rows_of(messages):
    return messages.table.to_numpy().tolist()


def test_a_table_with_every_awkward_row():
    source = table(index=list("wxyz"))
    messages = Messages(source)
    assert rows_of(messages) == READ
    assert (messages.index.tolist(), messages.senders.tolist()) == (list("wxyz"), [0, 1, 1, 0])
    assert messages.recipients.toarray().tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0], [0, 1, 0]]
    assert messages.to_network().edges.to_numpy().tolist() == [["ann", "bob", 2], ["ann", "cy", 1]]
    assert messages.notes == ("Set aside the sender's own address on 1 message, keeping the rest.",)
    assert messages.describe().startswith("4 messages (2 to nobody else) among 3 people, with 3 recipients")
    assert Corpus(messages).vocabulary.tolist() == ["budget", "café", "tax"]
    assert source.equals(table(index=list("wxyz")))


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 4), st.lists(st.integers(0, 4))), min_size=1, max_size=8), st.booleans())
def test_links_match_counting_by_hand(rows, joined):
    cells = [(sender, ";".join(map(str, to)) if joined else to, "") for sender, to in rows]
    messages = Messages(table(cells), people=range(5))
    assert messages.table["recipients"].tolist() == [sorted(set(to) - {sender}) for sender, to in rows]
    assert messages.recipients.has_canonical_format
    expected = [[sum(sender == i != j and j in to for sender, to in rows) for j in range(5)] for i in range(5)]
    assert messages.traffic().toarray().tolist() == expected


@pytest.mark.parametrize(
    ("senders", "recipients", "people"),
    [
        ([7, 12], ["7;12", "30"], [7, 12, 30]),
        ([7, 12], [12, np.nan], [7, 12]),
        (["7", "12"], ["7;12", "30"], ["7", "12", "30"]),
        ([7, "oak"], ["oak", "7"], [7, "oak"]),
        ([40, "40"], [["40"], [40, "oak"]], [40, "40", "oak"]),
        (["Lee, Ann", "bob"], ["bob", "Lee, Ann;Wu, Cy"], ["Lee, Ann", "bob", "Wu, Cy"]),
    ],
)
def test_ids_keep_their_types(senders, recipients, people):
    messages = Messages(pd.DataFrame({"sender": senders, "recipients": recipients}), text=None)
    assert list(map(repr, messages.people.tolist())) == list(map(repr, people))


def test_lookalike_ids_get_a_note():
    assert "('Ann', 'ann')" in Messages([{"sender": "Ann", "recipients": ["ann"], "text": ""}]).notes[0]


def test_addresses_in_a_table_have_one_spelling():
    rows = [("Ann <Ann@x.org>", '"Wu, Cy" <cy@x.org>; BOB@x.org', ""), ("bob@x.org", "ann@x.org, cy@x.org", "")]
    expected = [["ann@x.org", ["bob@x.org", "cy@x.org"], ""], ["bob@x.org", ["ann@x.org", "cy@x.org"], ""]]
    assert rows_of(Messages(table(rows))) == expected
    assert Messages(table(rows), people=["cy@x.org", "Bob@X.org", "ann@x.org"]).senders.tolist() == [2, 1]


def test_a_name_beside_addresses_in_a_table_is_counted():
    messages = Messages(table([("ann@x.org", "Bob (tax <bob@x.org>, Cy <cy@x.org>, Di", "tax")] * 2))
    assert messages.table["recipients"][0] == ["bob@x.org", "cy@x.org"]
    assert messages.notes == ("Set aside 2 recipient names with no address.",)


def test_people_settle_doubtful_ids(tmp_path):
    (tmp_path / "mail.csv").write_text('sender,recipients,text\nNA,"a,b",x\nna,A;a,x\nlone,,')
    people = ["NA", "na", "a,b", "A", "a", "lone"]
    messages = Messages(tmp_path / "mail.csv", people=people)
    assert rows_of(messages) == [["NA", ["a,b"], "x"], ["na", ["A", "a"], "x"], ["lone", [], ""]]


def test_people_set_the_order_and_attributes():
    people = pd.DataFrame({"team": list("pqrs")}, index=["di", "cy", "bob", "ann"])
    messages = Messages(table(), people=people)
    assert (messages.senders.tolist(), messages.locate(["cy", "di"]).tolist()) == ([3, 2, 2, 3], [1, 0])
    assert messages.table["recipients"][0] == ["cy", "bob"]
    assert Messages(messages, people=people.index[::-1]).to_network().attributes["team"].tolist() == list("srqp")
    with pytest.raises(DataError, match="0 is not among the people"):
        messages.locate(0)


def test_only_the_most_active_are_kept():
    messages = Messages(table([("spam", "ann", "prize"), *ROWS]), most_active=2)
    assert rows_of(messages) == [["ann", ["bob"], "budget budget"], *READ[1:]]
    assert messages.index.tolist() == [1, 2, 3, 4]
    assert "prize" not in messages.corpus.vocabulary
    assert messages.notes[1] == (
        "Set aside 2 of 4 people, who are not among the 2 most active: "
        "1 message from them, and 1 recipient of the other messages."
    )


def test_new_messages_are_read_like_the_old():
    names = {"sender": "from", "recipients": "to", "text": "body"}
    messages = Messages(table().rename(columns=names), **names)
    new = table([("cy", "ann", "TAX lamp"), ("di", "ann", ""), ("ann", "ed;cy", "")]).rename(columns=names)
    assert rows_of(messages.like(new[:1])) == [["cy", ["ann"], "tax"]]
    assert messages.like(new[:1]).senders.tolist() == [2]
    assert rows_of(messages.like(new, drop_unseen=True)) == [["cy", ["ann"], "tax"], ["ann", ["cy"], ""]]
    with pytest.raises(DataError, match=r"'di' is not among the people.*'ed'"):
        messages.like(new)
    assert rows_of(messages.like(messages.table)) == rows_of(messages.like(messages)) == rows_of(messages) == READ


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_other_recipients_never_include_the_sender(kind):
    messages = Messages(table())
    other = messages.with_recipients(kind(np.full((4, 3), 2)), messages.corpus.with_tokens([2, 2, 2, 2]))
    assert rows_of(other)[:2] == [["ann", ["bob", "cy"], "tax tax"], ["bob", ["ann", "cy"], "tax"]]
    assert rows_of(messages) == READ
    with pytest.raises(DataError, match=r"\(4, 3\), not \(3, 3\)"):
        messages.with_recipients(kind(np.ones((3, 3))))


def test_messages_survive_netcdf_without_their_raw_text(tmp_path):
    people = pd.DataFrame({"age": [30, 41, 52, 63]}, index=["ann", "bob", "cy", 7])
    messages = Messages(table(index=[5, 5, 2, 1]), people=people, stop_words=["tax"])
    messages.to_dataset().to_netcdf(tmp_path / "mail.nc", engine="h5netcdf")
    loaded = Messages.from_dataset(xr.load_dataset(tmp_path / "mail.nc", engine="h5netcdf"))
    assert loaded.table.equals(messages.table)
    assert loaded.attributes.equals(people)
    assert repr(loaded) == repr(messages)
    assert b"Budget" not in (tmp_path / "mail.nc").read_bytes()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mail.csv", {}),
        ("mail.csv.gz", {"index": False}),
        ("mail.csv.bz2", {}),
        ("mail.csv.xz", {}),
        ("MAIL.CSV.ZIP", {}),
        ("mail.tsv", {"sep": "\t"}),
        ("mail.csv", {"sep": ";", "index": False, "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("mail.csv", {"header": [" Sender", "RECIPIENTS", "Text "]}),
        ("mail.xlsx", {}),
    ],
)
def test_files_as_people_save_them(name, options, tmp_path):
    source = table([ROWS[0], (None, None, None), *ROWS[1:]])
    (source.to_excel if name.endswith("xlsx") else source.to_csv)(tmp_path / name, **options)
    assert rows_of(Messages(tmp_path / name)) == READ


CLEAN = "sender,recipients,text\nann,bob,budget\nbob,ann,tax\nann,,5 disks\n"


@pytest.mark.parametrize(
    "content",
    [
        "Mail of 2011\n\n" + CLEAN,
        '"Mail" by sender, 2011,,\nText,,\n,,\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", ").replace("tax", '"tax,"'),
        CLEAN.replace("budget", "budget,,"),
        CLEAN.replace("bob,ann", "sender,recipients,text\nbob,ann"),
        CLEAN.replace(",", "\t").replace("budget", '"budget').replace("5", '5"'),
        CLEAN.replace("ann,bob", "ANN,bob"),
        CLEAN.replace("tax", "tax" + "." * 200_000),
    ],
    ids=range(9),
)
def test_an_untidy_file_reads_as_the_clean_one(content, tmp_path):
    (tmp_path / "mail.csv").write_text(content)
    messages = Messages(tmp_path / "mail.csv")
    assert rows_of(messages) == [["ann", ["bob"], "budget"], ["bob", ["ann"], "tax"], ["ann", [], "5 disks"]]
    assert messages.index.tolist() == [0, 1, 2]


def test_a_workbook_is_searched_for_its_table(tmp_path):
    def save(*sheets):
        with pd.ExcelWriter(tmp_path / "mail.xlsx") as book:
            for sheet in ("Notes", *sheets):
                pd.DataFrame(["Mail of 2011"]).to_excel(book, sheet_name=sheet)
            for sheet in sheets:
                table().replace("tax", "tax_x000D_").to_excel(book, sheet_name=sheet, startrow=3, startcol=1)
        return tmp_path / "mail.xlsx"

    assert rows_of(Messages(save("Inbox"))) == READ
    with pytest.raises(DataError, match="sheets 'Inbox', 'Sent'"):
        Messages(save("Inbox", "Sent"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((f"mail.{kind}", "Save it as .xlsx") for kind in ("xls", "ods")),
        *((f"mail.csv.{kind}", "Cannot read") for kind in ("gz", "bz2", "xz", "zip")),
        ("mail.tar.gz", "Unpack it"),
    ],
)
def test_an_unreadable_format_is_named(name, message, tmp_path):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(DataError, match=message):
        Messages(tmp_path / name)


def test_a_zip_of_several_files_is_not_read_in_part(tmp_path):
    with ZipFile(tmp_path / "mail.zip", "w") as archive:
        archive.writestr("inbox.csv", CLEAN)
        archive.writestr("sent.csv", CLEAN)
    with pytest.raises(DataError, match="2 entries"):
        Messages(tmp_path / "mail.zip")


@pytest.mark.parametrize(
    ("lines", "people"),
    [
        ("ann,bob,x\nzed,ann,", None),
        ("ann,bob,x\nzed,2,x", None),
        ("1,2,\n3,2,", None),
        ("ann,1,\nbob,2,", None),
        ("ann,bob,\nann,1,\nzed,2,", None),
        ("ann,bob,\nzed,2,\nbob,ann,", None),
        ("ann,bob,x\nTotal,2,", ["ann", "bob", "Total", "2"]),
    ],
)
def test_real_messages_are_not_taken_for_totals(lines, people, tmp_path):
    (tmp_path / "mail.csv").write_text(f"sender,recipients,text\n{lines}")
    assert Messages(tmp_path / "mail.csv", people=people).n_messages == len(lines.splitlines())


def test_parquet_keeps_lists(tmp_path):
    table(READ).to_parquet(tmp_path / "mail.parquet")
    assert rows_of(Messages(tmp_path / "mail.parquet")) == READ
    table([("7", ["12"], "")]).to_parquet(tmp_path / "mail.parquet")
    assert Messages(tmp_path / "mail.parquet").people.tolist() == ["7", "12"]


@pytest.mark.parametrize(
    ("lines", "people"),
    [
        ("7,7;12,x\n12,7.0,x", [7, 12]),
        ("007,7;NA,x", ["007", "7", "NA"]),
        ("null,NA,x\nNA,007,x", ["null", "NA", "007"]),
        ("ann,\"['bob', 'cy']\",x\nbob,[],x", ["ann", "bob", "cy"]),
        ('7,"[12, 30]",x\n12,[7],x', [7, 12, 30]),
        ("7,[12 30],x\n12,[np.int64(7)],x", [7, 12, 30]),
        ("ann,['bob' 'cy'],x\nbob,\"('di',)\",x\ncy,[ed],x", ["ann", "bob", "cy", "di", "ed"]),
        ('ann,"bob\ncy",x', ["ann", "bob", "cy"]),
        ("zoé,ann,x\nann,zoe\u0301;zoé,x", ["zoé", "ann"]),
    ],
)
def test_ids_in_a_file(lines, people, tmp_path):
    (tmp_path / "mail.csv").write_text(f"sender,recipients,text\n{lines}", encoding="utf-8")
    assert Messages(tmp_path / "mail.csv").people.tolist() == people


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ann,bob,secret\nbob,ann,secret", "none of the columns"),
        (b"sender,recipients,text\nann,bob,secret, too", "Row 2 has more cells"),
        (b"Title\n\nsender,recipients,text\n,bob,secret", "Row 4 has nothing"),
        (b"sender,recipients,text\nann,bob,my\nsecret\nbob,ann,x", "Row 3 holds only a sender"),
        (b'sender,recipients,text\nann,bob,x\nbob,ann,"my\nsecret', "Row 3 has a stray quotation mark"),
        (b"sender,recipients,text\nann,bob,secret\nbob,ann,x\nTotal,2", "Row 4 looks like a total"),
        (b"sender,recipients,text,,\n1,2,secret\n2,1,\n\nTotal,2,2\nMean,,1.5\n\n", "Row 5 looks like a total"),
        (b"sender,recipients,text\n1,2,secret\n2,NA,secret", "missing value"),
        (b'sender,recipients,text\n1,"2,3",secret', "several people"),
        (b"sender,recipients,text\n1.23457E+11,2,secret", "formatted as a number"),
        (b"sender,recipients,text\n1.030,2,secret\n2,1030;3,secret", "formatted as a number"),
        (b"sender,recipients,text\nann,bob,secret caf\xe9", "not UTF-8"),
        (b"sender,recipients,text\n", "no messages"),
        (b"", "needs a header"),
    ],
)
def test_a_bad_file_names_its_cause(content, message, tmp_path):
    (tmp_path / "mail.csv").write_bytes(content)
    with pytest.raises(DataError, match=message) as caught:
        Messages(tmp_path / "mail.csv")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (table(), {"text": "body"}, "no column 'body'"),
        (table([*ROWS, (None, "bob", "secret")]), {}, "Row 4 has nothing in column 'sender'"),
        (table([(["ann"], "bob", "secret")]), {}, "Row 0 needs one id"),
        (table([*ROWS, ("cy", "ann, bob", "secret")]), {}, "not by commas"),
        (table([("ann", "ann", "secret")]), {}, "at least 2 people"),
        (table(), {"people": ["ann", "bob"]}, "'cy' is not in `people`"),
        (table(), {"most_active": 1}, "`most_active` must be"),
        ("absent.csv", {}, "no file 'absent.csv'"),
        (["secret"], {}, "Give a DataFrame"),
    ],
)
def test_bad_input_is_named_but_never_quoted(source, options, message):
    with pytest.raises(DataError, match=message) as caught:
        Messages(source, **options)
    assert "secret" not in str(caught.value)
