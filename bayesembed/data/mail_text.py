"""Find what an email's sender wrote: its subject and body, without quoted mail, signature or attachments."""

import re
from email import policy
from email.message import Message
from html.parser import HTMLParser

_SUBJECT_MARKS = re.compile(r"^(?:\s*(?:re|fwd?|aw|wg|sv|tr|rv|回复|转发)\s*[:\uff1a])+", re.IGNORECASE)
_END_OF_OWN_TEXT = re.compile(
    r"""^(?:
        --[ ]?$                                         # a signature
      | [ ]*-{4,}[ ]*\w[^\n]{3,150}?-{4,}[ ]*\n\s*(?:[^\W\d][\w ]{0,19}:|.*@)  # "-----Original Message-----"
      | (?:_{10,}\s*)?[^\W\d]{2,12}[ ]?:.*@.*\n(?:[^\W\d][\w ]{0,19}:.*\n){2}  # a copied block of headers
      | (?:_{10,}\s*)?From:.*\n(?:Sent|Date|To):
      | Sent[ ]from[ ]my[ ].{1,30}$
    )""",
    re.MULTILINE | re.VERBOSE,
)
# In any language, the line that introduces a quotation has a date or an address, and ends in a colon.
_ATTRIBUTION = re.compile(r"(?:\d{4}|\d:\d\d|@|wrote).*[:\uff1a]\s*$")


def text_of(message: Message) -> str:
    subject = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
    subject = str(policy.default.header_fetch_parse("subject", subject))
    return f"{_SUBJECT_MARKS.sub('', subject).strip()}\n{own_words(_body(message))}"


def own_words(body: str) -> str:
    """Leave out quoted lines with their introduction, and everything from a signature or a copied message on."""
    kept: list[str] = []
    quoting = False
    for line in _END_OF_OWN_TEXT.split("\n".join(body.splitlines()), maxsplit=1)[0].splitlines():
        # The mbox format puts ">" before a sender's own line that starts with "From ".
        if line.lstrip().startswith(">") and (quoting or not line.startswith(">From ")):
            if not quoting:
                del kept[len(kept) - _attribution_lines(kept) :]
            quoting = True
        elif line.strip():
            kept.append(line)
            quoting = False
    return "\n".join(kept)


def _attribution_lines(lines: list[str]) -> int:
    """Count the last lines that say who wrote the quotation below them. A long one is wrapped in two."""
    if not lines or not _ATTRIBUTION.search(lines[-1][-200:]):
        return 0
    year = re.compile(r"\b\d{4}\b")
    return 2 if len(lines) > 1 and year.search(lines[-2]) and not year.search(lines[-1]) and ":" in lines[-2] else 1


def _body(part: Message) -> str:
    if part.get_content_disposition() == "attachment" or part.get_filename():
        return ""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        parts = [each for each in part.get_payload() if isinstance(each, Message)]
        if part.get_content_subtype() != "alternative":
            return "\n".join(map(_body, parts))
        parts.sort(key=lambda each: each.get_content_type() != "text/plain")
        return next(filter(str.strip, map(_body, parts)), "")
    if part.get_content_type() == "text/html":
        return _Page(_decoded(part)).text
    return _decoded(part) if part.get_content_type() == "text/plain" else ""


def _decoded(part: Message) -> str:
    content = part.get_payload(decode=True)
    assert isinstance(content, bytes)
    try:
        return content.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):  # one invented charset must not stop a whole archive
        return content.decode("utf-8", "replace")


class _Page(HTMLParser):
    """The visible text of an HTML body, with a quotation reduced to the line ">"."""

    _HIDDEN = frozenset({"blockquote", "script", "style", "title"})
    _BREAKS = frozenset({"br", "div", "p", "li", "tr", "td", "th", "hr", "h1", "h2", "h3", "h4", "pre"})

    def __init__(self, html: str) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._depth = 0
        self.feed(html.replace("<![", "<!"))  # older parsers raise on a marked section that they do not know
        self.close()
        self.text = "\n".join(filter(None, map(str.strip, "".join(self._pieces).split("\n"))))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._depth += tag in self._HIDDEN
        if tag == "blockquote":
            self._pieces.append("\n>\n")
        elif not self._depth and "signature" in (dict(attrs).get("class") or ""):
            self._pieces.append("\n--\n")
        elif tag in self._BREAKS:
            self._pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._depth = max(self._depth - (tag in self._HIDDEN), 0)
        if tag in self._BREAKS:
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._depth:
            self._pieces.append(re.sub(r"\s+", " ", data))
