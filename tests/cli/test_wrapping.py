"""`run` stands in for the program: it starts it in the same state, and ends as it ended."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cudascope.cli.commands import run as run_command
from cudascope.gpu.hook import library
from cudascope.model.problems import UnavailableError
from tests.cli.test_run_and_tune import WITH_REPLAYED_HOOK, in_shell
from tests.replay.machine import ROOT
from tests.replay.program import command
from tests.tui.bare_pty import Pty

KEEP = "run", "--keep-exit-code"
HOOKS_OWN = ("CUDA_INJECTION64_PATH=", "CUDASCOPE_", "CUDA_SCALE_LAUNCH_QUEUES=")


@pytest.fixture(autouse=True)
def _own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ROOT)


def cudascope(*arguments, **options):
    return subprocess.run([*WITH_REPLAYED_HOOK, *arguments], capture_output=True, **options)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ((), "heavy_in_debug"),
        (("--locate",), "virtual_recursion"),
        (("--kernels", "--fail-on", "launch"), "heavy_in_debug"),
    ],
)
def test_a_finding_does_not_change_the_code(cli, replayed_hook, options, name):
    result = cli(*KEEP, "--json", *options, "--", *command(name))
    assert (result.code, result.json["ok"]) == (0, False)


def test_a_gate_that_trips_does_not_change_the_code(cli, replayed_hook):
    healthy = "--stack", "16k", "--", *command("sets_own_limit")
    cli("run", "--kernels", "--save-baseline", saved := Path("kernels.json"), *healthy)
    saved.write_text(saved.read_text().replace('"registers": ', '"registers": 1, "was": '))
    gate = "--kernels", "--json", "--baseline", saved, "--fail-on", "registers"
    result = cli(*KEEP, *gate, *healthy)
    assert (result.code, result.json["gate"]["passed"]) == (0, False)


def test_locate_is_suggested_only_to_a_user_who_has_not_given_it(cli, replayed_hook):
    program = in_shell("{}", "virtual_recursion")
    assert "--locate" in cli("run", *program).err
    assert "--locate" not in cli("run", "--locate", *program).err.partition("rerunning it")[0]


def test_the_rerun_for_locate_does_not_give_the_code(cli, replayed_hook):
    program = in_shell("{}; [ -e ran ] && exit 9; touch ran", "virtual_recursion")
    result = cli(*KEEP, "--locate", *program)
    assert (result.code, "rerunning it" in result.err) == (0, True)


@pytest.mark.parametrize("code", [0, 5])
def test_an_unobserved_program_keeps_its_code(cli, replayed_hook, code):
    result = cli(*KEEP, "--", "sh", "-c", f"exit {code}")
    assert (result.code, "Nothing was observed" in result.err) == (code, True)


def test_a_program_that_cannot_be_watched_runs_unwatched(cli, monkeypatch):
    def refuse():
        raise UnavailableError("no driver")

    monkeypatch.setattr(library, "require_driver", refuse)
    program = "--", "sh", "-c", "echo ran; exit 5"
    assert (cli("run", *program).code, cli("run", *program).out) == (3, "")
    result = cli(*KEEP, *program)
    assert (result.code, result.out) == (5, "ran\n")
    assert "unwatched" in result.err and "no driver" in result.err


@pytest.mark.parametrize("error", [KeyError("a bug"), OSError(28, "Full"), UnavailableError("no")])
def test_a_report_that_fails_does_not_change_the_code(cli, replayed_hook, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(run_command, "run_document", fail)
    result = cli(*KEEP, "--json", "--", "sh", "-c", "echo >> runs; exit 5")
    assert (result.code, Path("runs").read_text()) == (5, "\n")
    assert "the report failed" in result.json["problem"]


@pytest.mark.parametrize(
    ("script", "kept"),
    [("exec sleep 9", -signal.SIGTERM), ("trap 'exit 6' TERM; while :; do sleep 0.05; done", 6)],
)
def test_after_a_timeout_the_code_is_the_one_that_it_ended_with(cli, replayed_hook, script, kept):
    result = cli(*KEEP, "--json", "--timeout", "0.5", "--", "sh", "-c", script)
    assert (result.code, result.json["exit_code"]) == (kept, None)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_it_dies_of_the_programs_signal_and_dumps_no_core(number):
    def allow_cores():
        _, most = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    program = "--", "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$"
    whole = [*WITH_REPLAYED_HOOK, "run", "--json", *program]
    with subprocess.Popen(whole, stdout=subprocess.PIPE, preexec_fn=allow_cores) as run:
        assert json.load(run.stdout)["exit_code"] == 128 + number
        ended = os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
    assert (ended.si_code, ended.si_status) == (os.CLD_KILLED, number)


def test_an_exit_code_of_130_is_no_signal():
    assert cudascope("run", "--", "sh", "-c", "exit 130").returncode == 130


def test_ctrl_c_ends_a_shell_loop(tmp_path):
    once = shlex.join([*WITH_REPLAYED_HOOK, "run", "--", "sh", "-c", "echo go; exec sleep 600"])
    with Pty(tmp_path, "bash", "-c", f"for n in 1 2; do {once}; done") as terminal:
        terminal.sees("go").type("\x03")
        assert terminal.ends() == -signal.SIGINT


@pytest.mark.parametrize(
    "redirections",
    [
        "2>&-",
        "<&- >&- 2>&-",
        "2>/dev/full",
        "2>&$closed_pipe",
        "--json >&-",
        "--json >/dev/full",
        "--json >&$closed_pipe",
    ],
)
def test_a_stream_that_takes_nothing_does_not_change_the_code(redirections):
    reading, writing = os.pipe()
    os.close(reading)
    program = shlex.join(in_shell("{} >/dev/null; exit 5", "heavy_in_debug"))
    line = f"closed_pipe={writing}; {shlex.join(WITH_REPLAYED_HOOK)} run {redirections} {program}"
    done = subprocess.run(["bash", "-c", line], pass_fds=[writing], capture_output=True, text=True)
    os.close(writing)
    assert (done.returncode, "Traceback" in done.stderr) == (5, False)
    assert ("can't write to stdout" in done.stderr) == ("--json" in redirections)


@pytest.mark.parametrize("locale", [{}, {"LANG": "C"}, {"LC_CTYPE": "C"}, {"LANG": "xx_YY.UTF-8"}])
def test_the_environment_gains_only_the_hooks_variables(locale):
    given = {"PATH": os.defpath, "PYTHONPATH": ROOT, "RAW": "\udcff=", **locale}
    given["XDG_CACHE_HOME"] = os.environ["XDG_CACHE_HOME"]
    show = ["env", "-0"]

    def variables(done):
        found = os.fsdecode(done.stdout).split("\0")
        return {each for each in found if not each.startswith((*HOOKS_OWN, "PYTHONPATH="))}

    bare = subprocess.run(show, env=given, capture_output=True)
    assert variables(cudascope(*KEEP, "--", *show, env=given)) == variables(bare)


def test_a_build_gets_no_locale_variable():
    given = {"PATH": os.defpath, "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"], "PYTHONPATH": ROOT}
    cudascope("report", "--", "sh", "-c", "env > seen", env=given)
    assert "PATH=" in Path("seen").read_text() and "LC_" not in Path("seen").read_text()


STATE = """
import os, signal
print([n for n in range(256) if os.path.exists(f"/proc/self/fd/{n}")])
print([n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN])
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.umask(0), os.getpgrp())
raise SystemExit(5)
"""


def unusual_state():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGTERM})
    os.close(0)


@pytest.mark.parametrize("prepare", [None, unusual_state])
def test_signals_and_descriptors_are_those_of_a_bare_run(prepare):
    show = [sys.executable, "-S", "-c", STATE]
    with Path("handed down").open("w") as file:
        options = {"preexec_fn": prepare, "pass_fds": [file.fileno()], "text": True}
        bare = subprocess.run(show, capture_output=True, **options)
        watched = cudascope(*KEEP, "--", *show, **options)
    assert (watched.returncode, watched.stdout) == (5, bare.stdout)


def test_the_signals_that_python_ignores_are_not_ignored_by_the_program():
    for name in ("PIPE", "XFSZ"):
        done = cudascope("run", "--", "sh", "-c", f"ulimit -c 0; kill -{name} $$")
        assert done.returncode == -signal.Signals[f"SIG{name}"]
