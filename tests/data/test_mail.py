"""Mailboxes give each sender's own words."""

import gzip
import mailbox
from base64 import b64encode
from email import message_from_bytes
from email.message import EmailMessage
from itertools import chain, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesembed.data.addresses import entries_in
from bayesembed.data.errors import DataError
from bayesembed.data.mail_text import text_of
from bayesembed.data.messages import Messages
from bayesembed.data.replies import own_words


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


ENTRIES = ["{}", "<{}>", '"Wu, Cy" <{}>', "{} (Wu, (tax) Cy)", '"cy@old.org" <{}>', r'"Cy \" :)" <{}>', '"{}"']
UNCLOSED = ["Cy (tax <{}>", "{} (Cy", "({}", '"Cy <{}>', 'Cy" <{}>', '"{}', "Cy <{}", "<<{}>", "Cy [tax <{}>", "{} Cy"]


@pytest.mark.parametrize("mark", [", ", ";"])
def test_an_unclosed_mark_hides_no_address(mark):
    addresses = ["a@x.org", "b@x.org", "c@x.org"]
    for forms in product(ENTRIES + UNCLOSED, repeat=3):
        header = mark.join(map(str.format, forms, addresses))
        assert list(chain(*entries_in(header))) == addresses, header


def test_recipients_without_an_address_are_counted_once(tmp_path):
    content = stored("tax", 'Cc: "Wu, Cy", Di (tax <di@x.org>, Ed Fox,\nCc: team: flo@x.org;\n')
    (tmp_path / "mail.mbox").write_bytes(content * 2)
    messages = Messages(tmp_path / "mail.mbox")
    assert messages.table["recipients"].tolist() == [["bob@x.org", "di@x.org", "flo@x.org"]]
    assert "Set aside 2 recipient names with no address." in messages.notes


def test_nested_folders_are_read_and_the_same_words_on_another_day_count(tmp_path):
    box = mailbox.Maildir(tmp_path / "mail")
    box.add(letter("ok", Date="Mon, 3 Jan 2011 10:00:00 +0000"))
    box.add_folder("Sent").add(letter("ok", Date="Tue, 4 Jan 2011 10:00:00 +0000"))
    assert Messages(tmp_path / "mail").traffic().toarray().tolist() == [[0, 2], [0, 0]]


def stored(body, headers=""):
    return f"From 17@xxx Mon Jan 03 10:00:00 +0000 2011\nFrom: ann@x.org\nTo: bob@x.org\n{headers}\n{body}\n\n".encode()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("Inbox", bytes),
        ("Inbox", lambda content: b"\xef\xbb\xbf\n" + content.replace(b"\n", b"\r\n")),
        ("Inbox", lambda content: content.replace(b"17@xxx Mon Jan 03 10:00:00 +0000 2011", b"")),
        ("Inbox", lambda content: content.replace(b"From March", b">From March")),
        ("mail.mbox.gz", gzip.compress),
    ],
)
def test_mbox_files_as_programs_save_them(name, save, tmp_path):
    content = stored("> old\n\nFrom March on\nwe pay", "Message-ID: <>\n") + stored("tax", "Message-ID: <>\n")
    (tmp_path / name).write_bytes(save(content))
    messages = Messages(tmp_path / name)
    assert (messages.table["text"].tolist(), messages.notes) == (["from march on we pay", "tax"], ())


def test_a_folder_gives_its_mbox_files_and_single_messages(tmp_path):
    files = {
        "Inbox": stored("one") + stored("two"),
        "backup.zip": b"",
        "Inbox.msf": b"// an index",
        "Inbox.sbd/Old": stored("three"),
        "box/cur/1": stored("four"),
        "box/tmp/2": stored("undelivered"),
        "sent/1.": stored("five").partition(b"\n")[2],
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    messages = Messages(tmp_path, people=["Bob@x.org", "Ann@x.org"])
    assert messages.table["text"].tolist() == ["one", "two", "three", "four", "five"]
    assert (messages.senders.tolist(), messages.notes) == ([1] * 5, ())


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "cœur"),
        ("us-ascii", "utf-8", "café"),
        ("gb2312", "gbk", "预算镕"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("windows-874", "cp874", "งบ"),
        ("iso-8859-8-i", "iso-8859-8", "תקציב"),
        ("iso-2022-jp", "iso-2022-jp", "予算"),
        ("koi8-r", "koi8-r", "бюджет"),
    ],
)
def test_character_sets_are_read_as_mail_programs_mean_them(label, codec, text):
    subject = f"AW: [team] Re[2]: 答复: =?{label}?B?{b64encode(text.encode(codec)).decode()}?="
    head = f"Subject: {subject}\nContent-Type: text/plain; charset={label}\n\n"
    assert text_of(message_from_bytes(head.encode() + text.encode(codec))) == f"[team] {text}\n{text}"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/plain; format=flowed; delsp=yes", "we ag \nree\n-- \nAnn"),
        ("multipart/mixed; boundary=absent", "we agree [cid:image001.png@01D2]"),
        ("text/html", '<p>we</p><blockquote style="margin:0 0 0 40px;border:none">agree</blockquote>'),
        ("text/html", '<body class="no-signature"><div style="display:none">a<div>b</div>c</div>we<h5>agree</h5>'),
        ("text/html", 'we<div class="gmail_signature"><div>Ann</div>Lee</div>a<b>gree</b>'),
        ("text/html", "<pre>we agree\n&gt; old\n-- \nAnn</pre>"),
        ("text/html", "we agree<p><b>Von:</b> Bob<br><b>Gesendet:</b> 3. Mai 2011 10:00<br><b>An:</b> Ann</p>alt"),
    ],
)
def test_a_body_gives_the_words_that_its_sender_typed(kind, body):
    assert text_of(message_from_bytes(f"Content-Type: {kind}\n\n{body}".encode())).split() == ["we", "agree"]


def test_a_folder_without_mail_is_refused(tmp_path):
    with pytest.raises(DataError, match="Found no message"):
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
        "Von: Wu, Bob\nGesendet: Montag, 3. Januar 2011 10:00\nAn: Lee, Ann\nBetreff: alt\n\nalt",
        "De\xa0: Bob <bob@example.org>\nEnvoyé\xa0: lundi\nÀ\xa0: Ann\n\nvieux",
        "发件人\uff1aBob\n发送时间\uff1a2011年1月3日 10:00\n收件人\uff1aAnn\n\n旧的",
        "प्रेषक: Bob\nभेजा गया: 3 जनवरी 2011 10:00\nप्रति: Ann\n\nपुराना",
        "\u200fمن: Bob <bob@example.org>\nإلى: Ann\n\nقديم",
        "Saatja: Bob <bob@example.org>\nSaadetud: 3. mai 2011 10:00\nAdressaat: Ann\nTeema: vana\n\nvana",
        "-------- Weitergeleitete Nachricht --------\nBetreff: alt\nVon: Bob\n\nalt",
        "*From:* Bob\n*Sent:* Monday\n\nold",
        "Begin forwarded message:\n\n> From: Bob\n> old",
        "\tBob Wu@ECT\n\t01/03/2001 10:00 AM\n\t\t To: Ann Lee\n\nold",
        "On Monday, January 3, 2011, 10:00 AM, Bob <bob@example.org> wrote:\n\nold",
        "Le lun. 3 janv. 2011 à 10:00, Bob <bob@example.org> a\nécrit :\n\n> vieux",
        "Von meinem iPhone gesendet",
    ],
)
def test_quotations_and_signatures_are_left_out(rest):
    assert own_words(f"Agreed.\n\n{rest}\n") == "Agreed."


def test_answers_between_quotations_stay():
    introduction = "On 3 May 2011 at 10:00, Bob <bob@example.org> wrote:"
    assert own_words(f"{introduction}\nHi\n> when?\nMonday\n> where?\nHere").endswith("Hi\nMonday\nHere")
    assert own_words("Meet at 10:00 on 3 May 2011\nBob wrote:\n> old") == "Meet at 10:00 on 3 May 2011"
    assert own_words("Here is the 2011 budget:\n> old") == "Here is the 2011 budget:"


@pytest.mark.parametrize(
    "body",
    [
        "Agenda:\n--------\nTime: 10:00\nFrom: the hall\n---- Items ----\nbudget",
        "---- Budget ----\nTime: 10:00\nbring figures",
        "From: Boston\nTo: Paris\nbook the hotel",
        "Von: 3.5.2011 10:00\nBis: 4.5.2011 12:00\nOrt: Halle",
        "Contact: bob@example.org\nPhone: 123\nRoom: 4\nbring figures",
        "Sent from my home office\nthe figures are due",
    ],
)
def test_own_lines_that_resemble_a_copied_message_stay(body):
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
