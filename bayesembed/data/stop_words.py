"""Find the languages of a corpus, and their stop words.

The Stopwords ISO lists are broad: the English one holds "bill", "fire" and "system". So a word is a stop word here
only if wordfreq also counts it among the very commonest of its language.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import stopwordsiso

from bayesembed.data.errors import DataError
from bayesembed.data.tokens import fold, split_words
from bayesembed.data.wording import listed

_BANDS = 305  # wordfreq's bands are hundredths of a power of ten, so this is about one word in 1,100
_LEAST_SHARE = 0.03  # of all tokens, for a language to count as present
_LEAST_WORDS = 5
_WORDFREQ_CODES = {"no": "nb", "tl": "fil", "hr": "sh"}


def named_stop_words(choice: Any) -> set[str]:
    """The stop words that a user asks for: none, those of language codes such as "en+de", or a list of words."""
    if choice is None or choice is False:
        return set()
    if isinstance(choice, str):
        codes = choice.lower().split("+")
        if unknown := [code for code in codes if not stopwordsiso.has_lang(code)]:
            raise DataError(
                f"`stop_words` knows no language {listed(unknown)}. Give 'auto', None, a list of words, "
                f"or codes joined by '+' from: {', '.join(sorted(stopwordsiso.langs()))}."
            )
        return {word for code in codes for word in _commonest(code) or _listed(code)}
    words = list(choice) if isinstance(choice, Iterable) else [choice]
    if not all(isinstance(word, str) for word in words):
        raise DataError("`stop_words` must be 'auto', None, a language code such as 'en', or a list of words.")
    return {*words, *map(fold, words)}


def languages_of(counts: Mapping[str, int]) -> list[str]:
    """Name the languages that these counts of words are written in, the main one first."""
    counts = dict(counts)
    least = _LEAST_SHARE * sum(counts.values())

    def uses(words: Iterable[str]) -> int:
        return sum(counts.get(word, 0) for word in words)

    def explains(words: Iterable[str]) -> bool:
        seen = counts.keys() & words
        return len(seen) >= _LEAST_WORDS and uses(seen) >= least

    # The broad lists go first, since they cost nothing to load.
    possible = [code for code in sorted(stopwordsiso.langs()) if explains(_listed(code))]
    # A few lookalikes ("die", "war", "hat") do not make a text German: half of its top ten must be there.
    likely = [code for code in possible if len(counts.keys() & _commonest(code)[:10]) >= _LEAST_WORDS]
    candidates, found = [code for code in likely if explains(_commonest(code))], []
    while candidates:
        found.append(max(candidates, key=lambda code: uses(_commonest(code))))
        # A related language must earn its place with words of its own.
        for word in _commonest(found[-1]):
            counts.pop(word, None)
        candidates = [code for code in candidates if explains(_commonest(code))]
    return found


@cache
def any_stop_words() -> frozenset[str]:
    """The broad lists of all languages."""
    return frozenset().union(*map(_listed, stopwordsiso.langs()))


@cache
def _listed(code: str) -> frozenset[str]:
    return frozenset(map(fold, stopwordsiso.stopwords(code)))


@cache
def _commonest(code: str) -> tuple[str, ...]:
    """A language's stop words, commonest first. There are none if wordfreq lacks the language."""
    import wordfreq

    path = wordfreq.available_languages("small").get(_WORDFREQ_CODES.get(code, code))
    bands = wordfreq.read_cBpack(path)[:_BANDS] if path else []
    entries = [entry for band in bands for entry in map(fold, band) if entry in _listed(code)]
    words = dict.fromkeys(word for entry in entries for word in split_words(entry) if not word.isdigit())
    # Chinese is read in pairs of characters, so its single ones are seldom seen and say little about the language.
    return tuple(sorted(words, key=lambda word: code == "zh" and len(word) == 1))
