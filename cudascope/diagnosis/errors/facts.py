"""What is known of a failure, from a pasted text or from a live run."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Literal

from msgspec import Struct

from cudascope.diagnosis.errors.knowledge import Framework, frameworks, ranking
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.sizes import exact_size

_SAMPLE_PROGRAM = "./app"
_COMPARISON = re.compile(r"(\w+)([<>])([\w.]+)")
# Matches a package's name in a traceback: under site-packages, in a Cython frame, or as an
# exception's module. Any other folder of that name is ignored, since it could be the user's own.
_PACKAGE = (
    r"(?:site|dist)-packages[/\\]+{0}[/\\]"
    r"""|File "{0}/\S+\.pyx"|(?:, line \d+,|\.pyx) in {0}\.\w"""
    r"|(?<![\w./\\-]){0}(?:\.\w+)*\.(?-i:[A-Z]\w*(?:Error|Exception|Warning)|OutOfResources)\b"
)


class Facts(Struct, frozen=True, kw_only=True, dict=True):
    """What is known about one failure, such as its error code, the failing call and the GPU.

    The `hold` method tests these facts against a `when` condition from causes.toml or ranking.toml.
    """

    code: int | None = None
    phase: Literal["build", "run"] = "run"
    # Whether the failure came from a run under cudascope. If so, `cudascope run` is not suggested.
    is_live: bool = False
    call: str | None = None  # the CUDA function that returned the error
    frameworks: tuple[str, ...] = ()  # keys of frameworks.toml; the first owns the kernel
    kernel: str | None = None  # the name of the kernel that failed
    assertion: str | None = None  # the failed assert's file and condition
    gpu: Gpu | None = None
    signs: frozenset[str] = frozenset()  # other condition words that are true, such as `windows`
    figures: dict[str, str] = {}  # such as the driver's version

    @cached_property
    def values(self) -> dict[str, str]:
        """Returns the values, by name, for the {field} placeholders in the TOML tables' text."""
        values = {"program": _SAMPLE_PROGRAM, **self.figures}
        if used := self._used():
            outermost = next((each for each in used if each.application), used[0])
            values |= {"framework": used[0].name, "program": outermost.program}
        if self.call:
            values["call"] = self.call
        return values | (_about(self.gpu) if self.gpu else {})

    @cached_property
    def _words(self) -> frozenset[str]:
        """The words that are true of this failure in a `when` condition, such as `pytorch`."""
        words = {str(self.code), self.phase, *self.signs, *self.frameworks, *self.values}
        used = self._used()
        words.add(used[0].kernels if used else "author")
        words.update(word for each in used for word in each.implies.split())
        words.update(_matching(ranking().calls, self.call or ""))
        failed = f"{self.kernel or ''} {self.assertion or ''}".lower()
        words.update(_matching(ranking().kernels, failed))
        return frozenset(words.union(_matching(ranking().asserts, failed)))

    def _used(self) -> list[Framework]:
        return [frameworks()[key] for key in self.frameworks]

    def hold(self, condition: str) -> bool:
        """Whether a condition such as `1|9 pytorch !windows sm<80` is true of these facts.

        Each space-separated term must be true. `a|b` means a or b, `!a` means not a, and `<` and
        `>` compare numbers from `values`.
        """
        return all(any(map(self._holds, word.split("|"))) for word in condition.split())

    def _holds(self, term: str) -> bool:
        if term.startswith("!"):
            return not self._holds(term[1:])
        if compared := _COMPARISON.fullmatch(term):
            left, right = (self.values.get(name, name) for name in compared.group(1, 3))
            with suppress(ValueError):  # that figure is unknown
                return float(left) < float(right) if "<" in term else float(left) > float(right)
        return term in self._words

    def fill(self, template: str) -> str | None:
        """Fills a template's {fields} from `self.values`. Returns None if a field has no value."""
        with suppress(KeyError):
            return template.format_map(self.values)
        return None


def frameworks_in(text: str) -> list[str]:
    """Returns the keys of the frameworks whose tracebacks or error messages are in the text.

    The keys follow the order of frameworks.toml, which puts the lowest-level framework first. For
    example, Triton comes before PyTorch.
    """
    lowered = text.lower()

    def shows(framework: Framework) -> bool:
        # The full pattern is slow, and most packages are not named at all.
        is_named = framework.packages and re.search(framework.packages, lowered)
        package = _PACKAGE.format(f"(?:{framework.packages})") if is_named else None
        return any(found_in(each, text, lowered) for each in (package, framework.prints) if each)

    return [key for key, each in frameworks().items() if shows(each)]


def found_in(pattern: str, text: str, lowered: str) -> bool:
    """Whether the lower-case regex `pattern` matches in `text`, ignoring case.

    `lowered` is `text.lower()`. Searching that is much faster than using re.I.
    """
    if "(?-i:" in pattern:
        return bool(re.search(pattern, text, re.I))
    return bool(re.search(pattern, lowered))


def _matching(patterns: dict[str, str], text: str) -> list[str]:
    return [word for word, pattern in patterns.items() if re.search(pattern, text)]


def _about(gpu: Gpu) -> dict[str, str]:
    arch, first_cuda = gpu.arch, ranking().first_cuda
    return {
        "sm": str(arch.number),
        "capability": f"{arch.major}.{arch.minor}",
        "block_registers": str(arch.registers_per_block),
        "shared_limit": exact_size(arch.shared_opt_in),
        **({"first_cuda": first_cuda[arch.number]} if arch.number in first_cuda else {}),
    }
