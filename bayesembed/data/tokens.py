"""Split text into words, in any script."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise

import regex

# An apostrophe parts words (l'eau, Ann's), except in "don't", which would leave the name Don behind.
_NEGATION = r"(?:'(?<=n')t\b)?"
_ASCII_WORD = re.compile(rf"[a-z0-9]\w*+{_NEGATION}", re.ASCII)
_SCRIPTS = [
    r"\p{Han}",
    r"\p{Hiragana}",
    r"\p{Katakana}\u30fc",  # with the mark of a long vowel
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}",
]
_UNSPACED = "".join(_SCRIPTS)
_RUN = "|".join(rf"[[{script}]&&\w]+" for script in _SCRIPTS)
_WORD_OR_RUN = regex.compile(rf"([[\p{{L}}\p{{N}}]--[{_UNSPACED}]][\w--[{_UNSPACED}]]*{_NEGATION})|({_RUN})", regex.V1)
# Writers may add or omit these: soft hyphens, joiners, variation selectors, Arabic and Hebrew vowel points, tatweel.
_OPTIONAL = re.compile(r"[\xad\u200d\ufe00-\ufe0f\u064b-\u0652\u05b0-\u05bc\u05c1\u05c2\u0640]")
_CHARACTER = regex.compile(r"\P{M}\p{M}*")


def fold(text: str) -> str:
    """Give one spelling to the forms of a word that differ in case, width or composition."""
    folded = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text).casefold())
    # The Turkish capital I with a dot folds to an i with two.
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i").replace("\u2019", "'"))


def split_words(text: str) -> list[str]:
    """Find the runs of letters, marks and digits. A script without spaces gives overlapping pairs of characters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    words = []
    for word, run in _WORD_OR_RUN.findall(fold(text)):
        if word:
            words.append(word)
        else:
            characters = _CHARACTER.findall(run)
            words.extend([first + second for first, second in pairwise(characters)] or characters)
    return words


def spelled_out(text: str, known: Mapping[str, int], longest: int) -> list[str] | None:
    """Read a text as known words joined by spaces, if that is all it holds. A word spans up to `longest` pieces."""
    pieces = text.split(" ")
    if longest == 1:
        return pieces if all(map(known.__contains__, pieces)) else None
    # Where the word that starts at each piece ends. Working backwards, no choice leads to a dead end.
    ends = {len(pieces): len(pieces)}
    for start in reversed(range(len(pieces))):
        for end in range(start + 1, start + longest + 1):
            if end in ends and " ".join(pieces[start:end]) in known:
                ends[start] = end
    words, start = [], 0
    while start in ends and start < len(pieces):
        words.append(" ".join(pieces[start : ends[start]]))
        start = ends[start]
    return words or None
