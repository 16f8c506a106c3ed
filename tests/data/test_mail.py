"""Mailboxes give each sender's own words."""

import mailbox
from email import message_from_bytes
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.data.errors import DataError
from bayesembed.data.mail_text import own_words, text_of
from bayesembed.data.messages import Messages


def letter(body="", subtype="plain", charset="utf-8", **headers):
    message = EmailMessage()
    for name, value in ({"From": "ann@example.org", "To": "bob@example.org"} | headers).items():
        message[name.replace("_", "-")] = value
    message.set_content(body, subtype=subtype, charset=charset)
    return message


def read(path, letters, kind=mailbox.mbox):
    box = kind(path)
    for each in letters:
        box.add(each)
    box.close()
    return Messages(path)


@pytest.mark.parametrize("kind", [mailbox.mbox, mailbox.Maildir])
def test_an_archive(kind, tmp_path):
    first = letter(
        "Café prices\nFrom March",
        charset="latin-1",
        From='"Lée, Ann" <Ann@Example.org>',
        Cc='"Wu, Cy" <CY@example.org>, ann@example.org',
        Bcc="di@example.org",
        Subject="Re: Fwd: 预算",
        Message_ID="<1@example.org>",
    )
    first.add_alternative("<p>Doubled</p>", subtype="html")
    first.add_attachment("Attached", filename="notes.txt")
    first.add_attachment(letter("Enclosed"))
    page = "<style>p {}</style><p>R&eacute;sum<b>é</b></p>sent<blockquote>old<br>words</blockquote><p>thanks"
    second = letter(page, subtype="html", From="bob@example.org", To="undisclosed-recipients:;")
    messages = read(tmp_path / "archive", [first, second, first, second, b"Subject: orphan\n\nbody\n"], kind)
    assert sorted([row.sender, sorted(row.recipients), row.text] for row in messages.table.itertuples()) == [
        ["ann@example.org", ["bob@example.org", "cy@example.org"], "预算 café prices from march"],
        ["bob@example.org", [], "résumé sent thanks"],
    ]
    assert "Set aside 2 messages stored more than once." in messages.notes
    assert "Set aside 1 message with no sender's address." in messages.notes


def test_faulty_headers_lose_nobody(tmp_path):
    stored = (
        "From: Zoë <zoe@example.org>\nTo: 'Bob' <bob@example.org>; cy@example.org,\n\tdi@example.org,\n"
        "Subject: Zoë\nContent-Type: text/plain; charset=invented\n\nrésumé\n"
    )
    assert read(tmp_path / "mail.mbox", [stored.encode()]).table.to_numpy().tolist() == [
        ["zoe@example.org", ["bob@example.org", "cy@example.org", "di@example.org"], "zoë résumé"]
    ]


def test_nested_folders_are_read_and_the_same_words_on_another_day_count(tmp_path):
    box = mailbox.Maildir(tmp_path / "mail")
    box.add(letter("ok", Date="Mon, 3 Jan 2011 10:00:00 +0000"))
    box.add_folder("Sent").add(letter("ok", Date="Tue, 4 Jan 2011 10:00:00 +0000"))
    assert Messages(tmp_path / "mail").traffic().toarray().tolist() == [[0, 2], [0, 0]]


def test_a_folder_without_mail_is_refused(tmp_path):
    with pytest.raises(DataError, match="'cur' and 'new'"):
        Messages(tmp_path)


@pytest.mark.parametrize(
    "rest",
    [
        "-- \nAnn Lee\nFinance",
        "Sent from my phone",
        "On Monday, Bob wrote:\n> old\n>> older",
        "On Mon, 3 Jan 2011 at 10:00, Bob <\nbob@example.org> wrote:\n\n> old",
        "Am 03.01.2011 um 10:00 schrieb Bob:\n> alt",
        "-----Original Message-----\nFrom: Bob\nold",
        "---------- Forwarded message ---------\nFrom: Bob <bob@example.org>\nold",
        "________________________________\nFrom: Bob\nSent: Monday\nTo: Ann\n\nold",
        "Von: Bob <bob@example.org>\nGesendet: Montag\nAn: Ann\nBetreff: alt\n\nalt",
    ],
)
def test_quotations_and_signatures_are_left_out(rest):
    assert own_words(f"Agreed.\n\n{rest}\n") == "Agreed."


def test_answers_between_quotations_and_ordinary_lines_stay():
    assert own_words("> when?\nMonday\n> where?\nHere") == "Monday\nHere"
    body = "Agenda:\n--------\nTime: 10:00\nFrom: the hall\n---- Items ----\nbudget"
    assert own_words(body) == body


@settings(deadline=None, derandomize=True, max_examples=200)
@given(
    st.sampled_from([b"text/plain", b"text/html", b"multipart/mixed; boundary=x", b"text/plain; charset=utf-16"]),
    st.lists(st.sampled_from([b"=?utf-8?b?", b"=?x?q?", b"?=", b"\xff", b"<![", b"<p", b">", b"a", b"\n", b"--x\n"])),
)
def test_a_damaged_message_still_gives_clean_text(kind, pieces):
    damage = b"".join(pieces)
    stored = b"Content-Type: " + kind + b"\nSubject: budget " + damage + b"\n\n" + damage
    assert text_of(message_from_bytes(stored)).encode().startswith(b"budget")
