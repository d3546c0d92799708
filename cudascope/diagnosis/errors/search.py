"""Finds the known failure causes that best match a text, with SQLite's full-text search."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import pairwise

from msgspec import Struct

from cudascope.diagnosis.errors.compiler_messages import meanings
from cudascope.diagnosis.errors.knowledge import causes
from cudascope.diagnosis.errors.wordings import FILLER, words_in

_MOST_WORDS = 400
_TITLE_WEIGHT = 4  # a word in the title counts 4 times as much as one in the evidence or steps
# Nearly every question has these, so they don't count towards a match.
_COMMON = FILLER | set(words_in("nvidia gpu device kernel code program problem issue fail fails"))


class Match(Struct, frozen=True):
    key: str  # in causes.toml
    score: float  # BM25
    shared_words: int  # how many of the query's words are in its title
    shares_a_phrase: bool  # its title has two of the words side by side
    has_every_word: bool  # in its title, evidence or steps


def closest_causes(text: str) -> list[Match]:
    """Returns the causes in causes.toml that share words with the text, the best match first."""
    sequence = _telling_words(text)[:_MOST_WORDS]
    distinct = [f'"{word}"' for word in dict.fromkeys(sequence) if word not in _COMMON]
    pairs = [f'"{a} {b}"' for a, b in dict.fromkeys(pairwise(sequence)) if not {a, b} <= _COMMON]
    if not distinct:
        return []
    with closing(_index()) as index:

        def having(terms: list[str], column: str = "{title body}") -> Counter[str]:
            query = "SELECT key FROM causes WHERE causes MATCH ?"
            rows = (index.execute(query, [f"{column}: {term}"]) for term in terms)
            return Counter(key for each in rows for (key,) in each)

        anywhere, in_title, phrases = (
            having(distinct),
            having(distinct, "title"),
            having(pairs, "title"),
        )
        # Words in the title column (a cause's summary, sample questions and compiler messages)
        # count for more than words in the body column (its evidence and fixes).
        ranked = index.execute(
            "SELECT key, -bm25(causes, 0, ?, 1) AS score FROM causes WHERE causes MATCH ? "
            "ORDER BY score DESC",
            [_TITLE_WEIGHT, " OR ".join(distinct + pairs)],
        )
        return [
            Match(key, score, in_title[key], key in phrases, anywhere[key] == len(distinct))
            for key, score in ranked
        ]


def _index() -> sqlite3.Connection:
    index = sqlite3.connect(":memory:")
    index.execute(
        "CREATE VIRTUAL TABLE causes USING fts5(key UNINDEXED, title, body, tokenize=porter)"
    )
    for key, cause in causes().items():
        messages = (
            re.sub(r"\\.|[(\[].*?[)\]]", " ", m.pattern) for m in meanings() if m.cause == key
        )
        title = ", ".join([cause.summary, cause.asked, *messages])
        body = " ".join([*cause.evidence, *(f"{step.do} {step.code}" for step in cause.steps)])
        columns = (" ".join(_telling_words(each)) for each in (title, body))
        index.execute("INSERT INTO causes VALUES (?, ?, ?)", [key, *columns])
    return index


def _telling_words(text: str) -> list[str]:
    return [word for word in words_in(text) if word not in FILLER and len(word) > 1]
