"""Turns the facts of a failure into its likely causes, each with the steps to take."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from cudascope.diagnosis.errors.facts import Facts
from cudascope.diagnosis.errors.knowledge import Advice, causes, ranking
from cudascope.model.finding import Finding, Fix, Step

# Maps the `cause` of a launch rule's finding to the key in causes.toml that has its steps.
CAUSE_KEYS = {
    "architecture": "no-code",
    "block-size": "bad-block",
    "cluster-size": "cluster-large",
    "grid-size": "bad-grid",
    "launch-bounds": "launch-bounds",
    "registers": "registers",
    "shared-memory": "over-opt-in",
    "stack-memory": "stack-reserve",
    "stack-overflow": "stack-overflow",
}


def known_cause(key: str) -> Finding:
    """Makes a finding from the entry `key` of causes.toml.

    It is marked "possible", and has no fixes.
    """
    entry = causes()[key]
    return Finding(entry.kind, "possible", entry.summary, entry.evidence)


def usual_causes(code: int, *, is_live: bool = False) -> list[Finding]:
    """Returns the usual causes of an error code, likeliest first. Many codes have none."""
    facts = Facts(code=code, is_live=is_live)
    return [advised(known_cause(key), key, facts) for key in ranking().usual_for(code)]


def likely_causes(facts: Facts, settled: Iterable[str] = ()) -> list[Finding]:
    """Returns the possible causes of a failure, the likeliest first.

    `settled` has the keys of causes to leave out, such as those already reported.
    """
    rules = [rule for rule in ranking().rules if facts.hold(rule.when)]
    usual = ranking().usual_for(facts.code)
    if (last := next((n for n, rule in enumerate(rules) if rule.only), None)) is not None:
        rules, usual = rules[: last + 1], ()
    reasons: dict[str, str | None] = {}
    ruled_out = set(settled)
    for rule in rules:
        for n, key in enumerate(rule.first):
            if key not in ruled_out and not reasons.get(key):
                reasons[key] = facts.fill(rule.because) if rule.because and not n else None
        ruled_out.update(rule.never)
    reasons |= {key: None for key in usual if key not in ruled_out and key not in reasons}
    findings = []
    for key, reason in reasons.items():
        cause = known_cause(key)
        evidence = (reason, *cause.evidence) if reason else cause.evidence
        findings.append(advised(replace(cause, evidence=evidence), key, facts))
    return findings


def advised(finding: Finding, key: str | None, facts: Facts) -> Finding:
    """Returns a copy of `finding` that also has the usual fixes and evidence for its cause.

    `key` is the cause's key in causes.toml. Only the fixes that suit `facts` are added.
    """
    own = [
        each if isinstance(each, Step) else Step(each.summary, each.code) for each in finding.fixes
    ]
    known = list(_steps(_advice_for(key), facts))
    # If the finding already suggests edits to the kernel, drop the more general ones from
    # causes.toml.
    if any(each.who == "author" for each in own):
        known = [each for each in known if each.who == "anyone"]
    distinct: dict[str, Step] = {}
    for step in (*own, *known):
        distinct.setdefault(step.code or step.summary, step)
    steps = list(distinct.values())
    # The user seems to lack the kernel's source, so the fixes that need the source go last.
    if not facts.hold("author"):
        steps.sort(key=lambda step: step.who == "author")
    figures = facts.fill(ranking().evidence.get(key or "", ""))
    evidence = (figures, *finding.evidence) if figures else finding.evidence
    return replace(finding, evidence=evidence, fixes=tuple(steps))


def decider(facts: Facts) -> Step | None:
    """Returns a command that the user can run to find out which cause is the real one, or None."""
    return next(_steps(ranking().deciders, facts), None) if facts.phase == "run" else None


def _advice_for(key: str | None) -> Iterator[Advice]:
    while key:
        yield from causes()[key].steps
        key = causes()[key].like


def _steps(advice: Iterable[Advice], facts: Facts) -> Iterator[Step]:
    """Yields a Step for each piece of advice that applies to this failure.

    Advice that needs the kernel's source gets `who="author"`, and is yielded even if the user has
    no source.
    """
    for each in advice:
        if facts.phase == "build" and "{program}" in each.code:
            continue  # there is no program to run yet
        if facts.is_live and each.code.startswith("cudascope run -- "):
            continue
        # In `when`, the word `author` means that the user has the kernel's source. On its own, as
        # in `701 author`, it only sets the Step's `who`. In `author|writer`, it is tested like any
        # word.
        words = each.when.split()
        summary, code = facts.fill(each.do), facts.fill(each.code)
        if summary and code is not None and all(facts.hold(w) for w in words if w != "author"):
            yield Step(summary, code or None, who="author" if "author" in words else "anyone")


def example_in(fix: Fix) -> str | None:
    """Returns the name of the bundled example that the fix suggests launching, or None."""
    launch = re.fullmatch(r"cudascope launch ([a-z-]+)", fix.code or "")
    return launch[1] if launch else None


def examples_in(findings: Iterable[Finding]) -> list[str]:
    """Returns the names of the bundled examples that the findings' fixes suggest launching."""
    names = (example_in(fix) for finding in findings for fix in finding.fixes)
    return list(dict.fromkeys(filter(None, names)))
