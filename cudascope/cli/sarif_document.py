"""Writes the result of --fail-on as a SARIF 2.1.0 log, for viewers such as GitHub code scanning."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from cudascope.actions.report.gate import Violation
from cudascope.actions.report.once import TableReport
from cudascope.cli.report_documents import Document
from cudascope.model.kernels.changes import identity
from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.names import fit_name, full_name
from cudascope.system.checkout import checkout_root

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"
_NAME_WIDTH = 200
_WHAT_IF = "`cudascope report TARGET --kernel NAME --what-if` compares other launch bounds."
# Each rule's title, description and help.
_RULES = {
    "spills": (
        "A kernel spills registers",
        "The kernel spills more than in the baseline, or spills at all if there is no baseline.",
        "`cudascope report TARGET --kernel NAME --spills` lists the lines that spill.",
    ),
    "registers": (
        "A kernel uses more registers",
        "The kernel has gained more registers per thread since the baseline than the rule allows.",
        _WHAT_IF,
    ),
    "occupancy": (
        "A kernel has lost occupancy",
        "Fewer of the kernel's warps fit on an SM than in the baseline.",
        _WHAT_IF,
    ),
    "launch": (
        "A kernel does not launch",
        "The driver would refuse to launch the kernel with the block that --block gives.",
        "`cudascope check TARGET --kernel NAME --block BLOCK` gives the cause and a fix.",
    ),
}


def sarif_document(table: TableReport, targets: Sequence[str]) -> Document:
    """Returns a SARIF log with one result for each violation of a --fail-on rule.

    `targets` are the paths on the command line. A kernel with no known file is reported against the
    first target that is a file.
    """
    gate, report, root = table.review.gate, table.review.report, checkout_root(Path.cwd())
    kinds = list(dict.fromkeys(map(_kind, gate.rules if gate else ())))
    problems = [each.message for each in report.diagnostics if each.severity == "error"]
    problems += gate.unjudged if gate else ()
    invocation = {
        "executionSuccessful": gate is not None and not gate.unjudged,
        "exitCode": table.exit_code,
        "toolExecutionNotifications": [
            {"level": "error", "message": _message(each)} for each in problems
        ],
    }
    rules = list(map(_rule, kinds))
    run: Document = {
        "tool": {"driver": {"name": "cudascope", "version": version("cudascope"), "rules": rules}},
        "originalUriBaseIds": {_ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "invocations": [invocation],
    }
    # If the build failed, leave out "results", since an empty list would mean a pass.
    if gate:
        # GitHub refuses a result with no location, so a kernel with no known file gets this one.
        fallback = next(filter(os.path.isfile, targets), str(root))
        seen: Counter[str] = Counter()
        run["results"] = [_result(each, kinds, root, fallback, seen) for each in gate.violations]
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _kind(rule: str) -> str:
    return rule.partition(":")[0]


def _rule(kind: str) -> Document:
    title, description, advice = _RULES[kind]
    return {
        "id": kind,
        "shortDescription": {"text": title},
        "fullDescription": {"text": description},
        "help": {"text": advice.replace("`", ""), "markdown": advice},
        "defaultConfiguration": {"level": "error"},
    }


def _result(
    violation: Violation, kinds: list[str], root: Path, fallback: str, seen: Counter[str]
) -> Document:
    """Returns the SARIF result for one violation.

    `seen` counts the fingerprints given out so far, so that duplicates can be numbered.
    """
    kernel, kind = violation.kernel, _kind(violation.rule)
    place = kernel.build.defined_at or Place(kernel.origin or fallback)
    artifact = _artifact(place.file, root)
    file = artifact["uri"] if kernel.build.defined_at and "uriBaseId" in artifact else None
    # The fingerprint leaves out the kernel's line number and figures, so that it survives an edit.
    digest = hashlib.sha256(ascii((kind, identity(kernel), file)).encode()).hexdigest()[:16]
    seen[digest] += 1
    name = fit_name(kernel.symbol, _NAME_WIDTH) + (f" ({kernel.arch})" if kernel.arch else "")
    location: Document = {
        "physicalLocation": {"artifactLocation": artifact}
        | ({"region": {"startLine": place.line}} if place.line else {})
    }
    if kernel.symbol:
        names = {"fullyQualifiedName": full_name(kernel.symbol), "decoratedName": kernel.symbol}
        location["logicalLocations"] = [names | {"kind": "function"}]
    return {
        "ruleId": kind,
        "ruleIndex": kinds.index(kind),
        "level": "error",
        "message": _message(f"{name} {violation.message}."),
        "locations": [location],
        # GitHub ignores any fingerprint that is not under this key.
        "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{seen[digest]}"},
        "properties": {"failOn": violation.rule, "arch": kernel.arch},
    }


def _message(text: str) -> Document:
    """Returns a SARIF message. Braces are doubled, since single ones mark placeholders."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _artifact(file: str, root: Path) -> dict[str, str]:
    """Returns a file's URI, which is relative to the checkout's root if the file is inside it."""
    for path in (Path(file).resolve(), Path(os.path.normpath(Path(file).absolute()))):
        if path.is_relative_to(root):
            return {"uri": quote(os.fsencode(path.relative_to(root))), "uriBaseId": _ROOT}
    return {"uri": path.as_uri()}
