"""Finding a search's words in text: in any order, and without case or accents."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import filterfalse, groupby

MOST_WORDS = 16
_BEFORE, _AFTER = 30, 50  # letters that an excerpt shows round each word
_WHOLE = 160  # letters; a shorter text is not cut

Excerpt = list[tuple[str, bool]]  # runs of text, each with whether it matched


def words_of(search: str) -> list[str]:
    """Commas part words too, as they do in titles."""
    return list(dict.fromkeys(plain(search).replace(",", " ").split()))[:MOST_WORDS]


def plain(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", text))).casefold()


def has_all(text: str, words: Iterable[str]) -> bool:
    return all(map(plain(text).__contains__, words))


def rows_with_all(texts: Iterable[str], words: Iterable[str]) -> list[int]:
    """`has_all` of many texts, as the places of those for which it holds."""
    plains = list(map(plain, texts))
    rows: Iterable[int] = range(len(plains))
    for word in words:
        rows = [row for row in rows if word in plains[row]]
    return list(rows)


def excerpt(text: str, words: Sequence[str]) -> Excerpt:
    """The text round the first place of each word."""
    letters = [plain(letter) for letter in text]
    sources = [at for at, letter in enumerate(letters) for _ in letter] + [len(text)]
    folded, marked, shown = "".join(letters), set[int](), set(range(len(text)) if len(text) <= _WHOLE else ())
    for word in words:
        for number, found in enumerate(re.finditer(re.escape(word), folded)):
            # Up to the next letter, so that a separate accent stays with its own.
            start, end = sources[found.start()], max(sources[found.end()], sources[found.end() - 1] + 1)
            marked.update(range(start, end))
            if number == 0:
                shown.update(range(start - _BEFORE, end + _AFTER))
    runs = groupby(range(len(text)), key=lambda at: (at in shown, at in shown and at in marked))
    return [("".join(text[at] for at in run) if is_shown else "…", is_marked) for (is_shown, is_marked), run in runs]
