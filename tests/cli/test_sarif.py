"""report --sarif, checked against the official schema."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

from tests.cli.ptxas_logs import entry, write_log

SCHEMA = Path(__file__).parents[1] / "data" / "sarif" / "sarif-schema-2.1.0.json"
KERNEL = "__global__ void __launch_bounds__(64) narrow(int* out) { out[0] = 1; }\n"


@pytest.fixture
def sarif(cli):
    """Runs a report, validates its SARIF, and returns the exit code and the log's one run."""
    validator = Draft4Validator(json.loads(SCHEMA.read_text()))

    def run(*arguments):
        result = cli("report", "--sarif", *arguments)
        validator.validate(log := json.loads(result.out))
        return result.code, log["runs"][0]

    return run


def fingerprints(run):
    return [each["partialFingerprints"]["primaryLocationLineHash"] for each in run["results"]]


def test_a_violation_is_at_its_kernel_and_keeps_its_fingerprint(sarif, tmp_path, monkeypatch):
    runs = []
    for checkout, blank_lines in (("one", 0), ("two", 3)):
        folder = tmp_path / checkout / "my src"
        folder.mkdir(parents=True)
        (folder.parent / ".git").mkdir()
        (folder / "k.cu").write_text("\n" * blank_lines + KERNEL)
        monkeypatch.chdir(folder)
        code, run = sarif("k.cu", "--fail-on", "launch", "--block", "128")
        assert code == 1
        assert run["results"][0]["locations"][0]["physicalLocation"] == {
            "artifactLocation": {"uri": "my%20src/k.cu", "uriBaseId": "%SRCROOT%"},
            "region": {"startLine": blank_lines + 1},
        }
        runs.append(run)
    assert fingerprints(runs[0]) == fingerprints(runs[1])


def test_each_rule_and_architecture_is_its_own_result(sarif, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("report", write_log(Path("old.log"), entry()), "--save-baseline", "base.json")
    log = write_log(Path("new.log"), entry(registers=128, spills=8), entry(spills=4, arch="sm_80"))
    code, run = sarif(log, "--baseline", "base.json", "--fail-on", "spills,registers:5%,occupancy")
    rules = [each["id"] for each in run["tool"]["driver"]["rules"]]
    assert (code, rules) == (1, ["spills", "registers", "occupancy"])
    assert len(set(fingerprints(run))) == 4
    for each in run["results"]:
        assert (rules[each["ruleIndex"]], each["level"]) == (each["ruleId"], "error")
        assert each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "new.log"


def test_a_pass_has_no_results(sarif, tmp_path):
    code, run = sarif(write_log(tmp_path / "a.log", entry()), "--fail-on", "spills")
    assert (code, run["results"], run["invocations"][0]["executionSuccessful"]) == (0, [], True)


def test_what_was_not_judged_is_no_pass(sarif, tmp_path):
    code, run = sarif(write_log(tmp_path / "a.log", entry()), "--fail-on=launch", "--block=32")
    [invocation] = run["invocations"]
    assert (code, invocation["executionSuccessful"]) == (2, False)
    assert "can't be judged" in invocation["toolExecutionNotifications"][0]["message"]["text"]

    (tmp_path / "k.cu").write_text("__global__ void broken() { nothing; }")
    code, run = sarif(tmp_path / "k.cu", "--fail-on", "spills")
    assert (code, run["invocations"][0]["executionSuccessful"]) == (1, False)
    assert "results" not in run


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ((), "give --fail-on"),
        (("--fail-on=spills", "--markdown"), "not both"),
        (("--fail-on=spills", "--kernel=saxpy"), "for the whole table"),
    ],
)
def test_bad_usage(cli, options, why):
    result = cli("report", "saxpy", "--sarif", *options)
    assert (result.code, result.out) == (2, "")
    assert why in result.err
