"""Lists every CUDA error code with its usual causes, and searches that list."""

from functools import cache

from msgspec import Struct

from cudascope.diagnosis.errors.codes import ErrorEntry, all_errors
from cudascope.diagnosis.errors.ranking import examples_in, usual_causes
from cudascope.diagnosis.errors.recognition import recognise
from cudascope.model.finding import Finding


class CatalogueRow(Struct, frozen=True):
    entry: ErrorEntry
    causes: tuple[Finding, ...]

    @property
    def examples(self) -> list[str]:
        return examples_in(self.causes)

    def texts(self) -> tuple[str, str, str]:
        """Returns three lower-case texts to search for this error, from shortest to longest.

        The first has the error's code, names and message. The second adds its causes, and the third
        adds NVIDIA's description.
        """
        entry = self.entry
        names = f"{entry.error.code} {entry.error.name} {entry.driver_name or ''}"
        title = f"{names} {entry.message or ''}"
        causes = " ".join([title, *(f"{each.cause} {each.summary}" for each in self.causes)])
        everything = f"{causes} {entry.description or ''}"
        if entry.error.sticky:
            everything += " sticky"
        return title.lower(), causes.lower(), everything.lower()


@cache
def listings() -> dict[int, CatalogueRow]:
    """Returns every error with its usual causes, keyed by error code."""
    return {e.error.code: CatalogueRow(e, tuple(usual_causes(e.error.code))) for e in all_errors()}


def search(query: str) -> list[int]:
    """Returns the error codes that match the query, best match first.

    An exact match on a name or number comes first. An error's old number, from before CUDA 10.1,
    matches too.
    """
    words = query.lower().split()
    exact = [reading.entry.error.code for reading in recognise(query)]
    if query.strip().isdigit():
        begun = [code for code in listings() if str(code).startswith(words[0])]
        return list(dict.fromkeys([*exact, *begun]))
    common_first = sorted(listings().items(), key=lambda item: -len(item[1].causes))
    texts = {code: listing.texts() for code, listing in common_first}
    found = [
        code
        for depth in range(3)
        for code in texts
        if all(word in texts[code][depth] for word in words)
    ]
    return list(dict.fromkeys([*exact, *found]))
