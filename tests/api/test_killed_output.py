"""Real kills, limits and rivals, each in a process of its own."""

import json
import signal
import subprocess
import sys

import pytest

from kilovar.io.output import JOURNAL, MANIFEST, check_folder, read_manifest, write_folder

OLD = {"a.csv": b"old", "b.csv": b"old", "stale.csv": b"old"}
NEW = {"a.csv": b"new", "b.csv": b"new", "added.csv": b"new"}

# It sends itself a signal just before its nth change to the folder.
RUN = """
import os, sys
from pathlib import Path
from kilovar.io.output import check_folder, write_folder

folder, left, number, job = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]

def count_down(event, arguments):
    global left
    is_change = event in ("os.rename", "os.remove") or event == "open" and arguments[1] == "x"
    if is_change and (left := left - 1) == 0:
        os.kill(os.getpid(), number)

sys.addaudithook(count_down)
if job == "write":
    write_folder(folder, {name: [b"new"] for name in ("a.csv", "b.csv", "added.csv")})
else:
    check_folder(folder)
"""
KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
#: Four files are staged, and the journal. Four move aside, and four move in.
FIRST_MOVE, LAST_MOVE = 6, 13


def is_stopped(folder, at, number=KILL, job="write"):
    command = [sys.executable, "-c", RUN, folder, str(at), str(int(number)), job]
    run = subprocess.run(command, capture_output=True, check=False)
    assert not run.stderr
    return run.returncode != 0


def with_old_results(folder):
    write_folder(folder, {name: [content] for name, content in OLD.items()})
    return folder


def shown(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_kill_at_any_step_never_mixes_runs_and_is_mended(tmp_path):
    at = 1
    while is_stopped(folder := with_old_results(tmp_path / str(at)), at):
        assert len(set(shown(folder).values())) <= 1
        if not FIRST_MOVE < at <= LAST_MOVE:
            assert shown(folder) in (OLD, NEW)
        check_folder(folder)
        assert shown(folder) == (OLD if at <= LAST_MOVE else NEW)
        assert set(read_manifest(folder / MANIFEST)) == set(shown(folder))
        write_folder(folder, {"next.csv": [b"next"]})
        assert {path.name for path in folder.iterdir()} == {MANIFEST, "next.csv"}
        at += 1
    assert at > LAST_MOVE + 1
    assert shown(folder) == NEW


@pytest.mark.parametrize("at", range(1, 10))
def test_the_mending_may_be_killed_too(tmp_path, at):
    assert is_stopped(with_old_results(tmp_path), LAST_MOVE)
    assert is_stopped(tmp_path, at, job="mend")
    assert len(set(shown(tmp_path).values())) <= 1
    check_folder(tmp_path)
    assert shown(tmp_path) == OLD


@pytest.mark.skipif(sys.platform == "win32", reason="every kill is at once")
def test_a_plain_kill_waits_for_the_exchange(tmp_path):
    assert is_stopped(with_old_results(tmp_path), FIRST_MOVE + 2, signal.SIGTERM)
    assert shown(tmp_path) == NEW


def test_a_journal_moves_nothing_outside_its_folder(tmp_path):
    folder = with_old_results(tmp_path / "out")
    (tmp_path / "mine.csv").touch()
    (folder / ".a.csv.kilovar-new").touch()
    (folder / JOURNAL).write_text(json.dumps([["../mine.csv"], ["a.csv", "../mine.csv"]]))
    check_folder(folder)
    assert (tmp_path / "mine.csv").exists()
    assert shown(folder) == OLD


LIMITED = """
import resource, sys
from pathlib import Path
from kilovar import InputError
from kilovar.io.output import write_folder

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    write_folder(Path(sys.argv[1]), {"a.csv": [b"new"], "b.csv": [b"new" * 500]})
except InputError as error:
    print(error)
"""


def test_a_real_refusal_to_write_leaves_the_last_run_and_nothing_else(tmp_path):
    pytest.importorskip("resource")
    command = [sys.executable, "-B", "-c", LIMITED, with_old_results(tmp_path)]
    assert "File too large" in subprocess.check_output(command, text=True)
    assert shown(tmp_path) == OLD
    assert {path.name for path in tmp_path.iterdir()} == {MANIFEST, *OLD}


RIVAL = """
import sys
from pathlib import Path
from kilovar.io.output import write_folder

print(flush=True)
sys.stdin.readline()
for _ in range(15):
    write_folder(Path(sys.argv[1]), {name: [sys.argv[2].encode()] for name in ("a", "b", sys.argv[2])})
"""


def test_runs_into_one_folder_take_turns(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([sys.executable, "-c", RIVAL, tmp_path, name], **pipes) for name in "xyz"]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.close()
        run.stdout.close()
    assert [run.wait(60) for run in runs] == [0, 0, 0]
    last = (tmp_path / "a").read_bytes()
    assert shown(tmp_path) == dict.fromkeys(("a", "b", last.decode()), last)
