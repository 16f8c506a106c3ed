"""Tell a sender's own words from what they quote, and from what their mail program adds."""

import re

_COLON = r"[ ]?[:\uff1a]"
_SUBJECT_MARKS = re.compile(
    r"(?:^|(?<=\]))(?:\s*(?:re|fwd?|aw|wg|antw|sv|vs|tr|rv|res|enc|odp|r|ответ|отв|رد|回复|回覆|答复|转发|轉寄|返信|転送|회신)"
    rf"(?:\[\d+\])?{_COLON})+",
    re.IGNORECASE,
)
_FIELD = rf"\*?[^\W\d][^:\uff1a\n]{{0,24}}{_COLON}"
_FROM = (
    r"\*?(?:From|Von|De|De[ ]la|Da|Van|Fra|Från|Od|Feladó|Lähettäjä|Kimden|Dari|Từ|Από|От|От[ ]кого|Від|من|מאת|प्रेषक|จาก"
    rf"|发件人|寄件者|差出人|送信者|보낸[ ]?사람){_COLON}(?![ ]*\d)"
)
_DATED = r"(?=.*\d{4})(?=.*\d[:.]\d\d)"
_END_OF_OWN_TEXT = re.compile(
    rf"""^(?:
        (?:--|-----BEGIN[ ]PGP[ ]SIGNATURE-----)$
      | -{{4,}}[ ]?(?:Original[ ]Message|Forwarded) | Begin[ ]forwarded[ ]message:
      | -{{4,}}[^\n-]{{3,80}}-{{4,}}\n(?:{_FIELD}.*\n){{0,3}}{_FROM}      # the same in another language
      | (?:_{{10,}}\n)?{_FROM}(?:                                       # a copied block of headers
            (?=.*@).*\n{_FIELD}
          | .*\n{_FIELD}{_DATED}.*\n{_FIELD}
          | .*\n(?:{_FIELD}.*\n){{0,3}}\*?(?:Sent|Subject):
        )
      | {_FIELD}(?=.*@).*\n{_FIELD}{_DATED}.*\n{_FIELD}.*\n{_FIELD}     # the same in a language not listed
      | (?:.{{1,80}}\n|.{{1,80}}[ ]on[ ])\d\d/\d\d/\d{{4}}[ ]\d\d:\d\d.*\nTo:  # Lotus Notes
      | (?=.*<[^<>@\n]+@){_DATED}.*{_COLON}\n(?!>|(?s:.*?)\n>)          # an introduction to lines without ">"
    )""",
    re.MULTILINE | re.VERBOSE,
)
# In any language, the line that introduces a quotation has a date or an address, and ends in a colon.
_INTRODUCTION = re.compile(rf"(?:\d[:./-]\d\d|@|wrote|writes|schrieb|écrit).*{_COLON}$")
_WRAPPED_INTRODUCTION = re.compile(rf"(?=.*\d{{4}})(?:On .*\n|(?=.*<).*\n|.*\n<)(?!.*\d:\d\d).*{_COLON}$")
_DEVICE = re.compile(
    r"(?:Sent from my|Get Outlook for|Envoyé de mon|Enviado desde mi|Отправлено \w\b|发自我的)[^.]{1,30}"
    r"|.{1,20}(?:Phone|Pad)(?: gesendet|から送信)"
)
_ADDED = re.compile(r"\[(?:cid|image):[^\[\]\n]*\]|<mailto:[^<>\n]*>|[\u200e\u200f]")


def own_subject(subject: str) -> str:
    return _SUBJECT_MARKS.sub("", subject).strip()


def own_words(body: str) -> str:
    """Leave out quoted lines with their introduction, and everything from a signature or a copied message on."""
    lines = (" ".join(line.split()) for line in _ADDED.sub("", body).splitlines())
    kept: list[str] = []
    quoting = False
    for line in _END_OF_OWN_TEXT.split("\n".join(filter(None, lines)), maxsplit=1)[0].splitlines():
        # The mbox format puts ">" before a sender's own line that starts with "From ".
        was_quoting, quoting = quoting, line.startswith(">") and not line.startswith(">From ")
        if not quoting:
            kept.append(line)
        elif not was_quoting:
            del kept[len(kept) - _introduction_lines(kept) :]
    return "\n".join(kept[:-1] if kept and _DEVICE.fullmatch(kept[-1]) else kept)


def _introduction_lines(lines: list[str]) -> int:
    """Count the last lines that say who wrote the quotation below them. A long one is wrapped in two."""
    if _WRAPPED_INTRODUCTION.match("\n".join(lines[-2:])):
        return 2
    return int(any(_INTRODUCTION.search(line[-200:]) for line in lines[-1:]))
