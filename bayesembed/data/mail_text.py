"""Find the text of an email: its subject and body, without markup or attachments."""

import re
from email import policy
from email.message import Message
from html.parser import HTMLParser

from bayesembed.data.replies import own_subject, own_words

# Mail programs name a small character set, and write the larger one that holds it.
_CHARSETS = {
    "us-ascii": "utf-8",
    "iso-8859-1": "cp1252",
    "iso-8859-8-i": "iso-8859-8",
    "windows-874": "cp874",
    "gb2312": "gb18030",
    "ks_c_5601-1987": "cp949",
    "euc-kr": "cp949",
    "shift_jis": "cp932",
    "iso-2022-jp": "iso2022_jp_ext",
}
_WORD_CHARSET = re.compile(r"(?<==\?)[\w-]+(?=\?[bBqQ]\?)")
_SOFT_BREAK = re.compile(r"(?<!^--) \r?\n", re.MULTILINE)


def headers_of(message: Message, *fields: str) -> list[str]:
    values = (value for name, value in message.raw_items() if name.lower() in fields)
    return [value.encode("utf-8", "surrogateescape").decode("utf-8", "replace") for value in values]


def text_of(message: Message) -> str:
    subject = " ".join(headers_of(message, "subject")[:1])
    if "=?" in subject:  # the parser of encoded words is slow
        subject = _WORD_CHARSET.sub(lambda name: _CHARSETS.get(name[0].lower(), name[0]), subject)
        subject = str(policy.default.header_fetch_parse("subject", subject))
    return f"{own_subject(subject)}\n{own_words(_body(message))}"


def _body(part: Message) -> str:
    if part.get_content_disposition() == "attachment" or part.get_filename():
        return ""
    kind = part.get_content_type()
    if kind.startswith("multipart/") and part.is_multipart():
        parts = [each for each in part.get_payload() if isinstance(each, Message)]
        if kind != "multipart/alternative":
            return "\n".join(map(_body, parts))
        parts.sort(key=lambda each: each.get_content_type() != "text/plain")
        return next(filter(str.strip, map(_body, parts)), "")
    if kind == "text/html":
        return _Page(_decoded(part)).text
    if not kind.startswith(("text/plain", "multipart/")):
        return ""
    # Text without spaces is wrapped within its words, at a space that "delsp" says to delete.
    return _SOFT_BREAK.sub("", _decoded(part)) if str(part.get_param("delsp")).lower() == "yes" else _decoded(part)


def _decoded(part: Message) -> str:
    content, charset = part.get_payload(decode=True), part.get_content_charset("utf-8")
    assert isinstance(content, bytes)
    try:
        return content.decode(_CHARSETS.get(charset, charset), "replace")
    except (LookupError, ValueError):  # one invented charset must not stop a whole archive
        return content.decode("utf-8", "replace")


class _Page(HTMLParser):
    """The visible text of an HTML body without its signature, and with a quotation reduced to the line ">"."""

    _INLINE = re.compile(r"a|abbr|b|big|code|em|font|i|mark|s|small|span|strong|sub|sup|u|wbr")
    _HIDDEN = re.compile(r"display: ?none|(?:^|\s)(?:gmail_|moz-|ms-outlook-mobile-)?signature\b|yahoo_quoted", re.I)

    def __init__(self, html: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._hiding: list[str] = []  # the hidden element's tag, once for each time that it is open
        self._keeps_lines = False
        self.feed(html.replace("<![", "<!"))  # older parsers raise on a marked section that they do not know
        self.close()
        self.text = "".join(self._pieces)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        marks = " ".join(value or "" for name, value in attrs if name in ("class", "id", "style"))
        if self._hiding:
            self._hiding += [tag] * (tag in self._hiding)
        elif tag == "blockquote" and " 40px" not in marks:  # Gmail indents one's own text with such a margin
            self._pieces.append("\n>\n")
            self._hiding = [tag]
        elif tag in ("script", "style", "title") or (tag in ("div", "span", "pre") and self._HIDDEN.search(marks)):
            self._hiding = [tag]
        else:
            self._keeps_lines |= tag == "pre"
            self._part_words(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._hiding[-1:] == [tag]:
            self._hiding.pop()
        self._keeps_lines &= tag != "pre"
        self._part_words(tag)

    def handle_data(self, data: str) -> None:
        if not self._hiding:
            self._pieces.append(data if self._keeps_lines else re.sub(r"\s+", " ", data))

    def _part_words(self, tag: str) -> None:
        if not self._INLINE.fullmatch(tag):
            self._pieces.append(" " if tag in ("td", "th") else "\n")
