"""The command as a process: on a terminal, under signals, and in a shell."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version

import pytest

from tests.unit.client.server import ID, OPERATION, POOLS, WEB, accepted, operation, plan, pool, stage

COMMAND = [sys.executable, "-m", "poolkeeper_client"]


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.seen = descriptor, process, b""

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.descriptor], [], [], 60)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.descriptor, 65536)

    def type(self, text):
        os.write(self.descriptor, text.encode())


@contextmanager
def on_terminal(line):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*COMMAND, *shlex.split(line)], env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_the_plan_comes_before_the_question_and_is_carried_out_by_its_id(server):
    server.on(f"POST {WEB}/plan", {"plan": plan(id="shown", steps=["Launch 2 more"])})
    server.on(f"PATCH {WEB}", accepted())
    with on_terminal("pool update demo web --size 5") as terminal:
        terminal.expect("[y/N]")
        assert b"Launch 2 more" in terminal.seen and server.routes == [f"POST {WEB}/plan"]
        terminal.type("y\n")
        assert terminal.process.wait(60) == 0
    assert (server.requests[1].query, server.requests[1].body) == ({"plan": "shown"}, server.requests[0].body)


@pytest.mark.parametrize("answer", ["\n", "no\n", "\x04"])
def test_any_answer_but_yes_changes_nothing(server, answer):
    server.on(f"DELETE {WEB}", {"plan": plan()})
    with on_terminal("pool delete demo web") as terminal:
        terminal.expect("[y/N]")
        terminal.type(answer)
        assert terminal.process.wait(60) == 1
    assert [request.query for request in server.requests] == [{"dryRun": "true"}]


@pytest.fixture
def interruptible():
    """A suite that is started in the background ignores SIGINT, and its children would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_terminal_shows_stages_live_and_ctrl_c_leaves_the_operation_running(server, interruptible):
    nodes = [stage("i-[/bold]\x1b]0;x\x07", "draining"), *(stage(f"i-{n}", "launched") for n in range(20))]
    running = operation("RUNNING", nodes=nodes, progress={"done": 1, "total": 4}, statusMessage="[/red]")
    server.on(f"GET {OPERATION}", running)
    with on_terminal(f"operation watch demo {ID}") as terminal:
        terminal.expect("and 6 launched")
        terminal.process.send_signal(signal.SIGINT)
        terminal.expect(f"poolkeeper operation watch demo {ID}")
        assert terminal.process.wait(60) == 130
    assert b"draining" in terminal.seen and b"i-[/bold]" in terminal.seen and b"\x07" not in terminal.seen
    assert terminal.seen.rfind(b"\x1b[?25h") > terminal.seen.rfind(b"\x1b[?25l") >= 0, "the cursor is shown again"
    assert set(server.routes) == {f"GET {OPERATION}"}


def test_help_loads_nothing_slow():
    ran = python(
        "import atexit, sys\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from poolkeeper_client.cli import main; main(['--help'])"
    )
    assert ran.returncode == 0 and "operation" in ran.stdout
    loaded = set(ran.stderr.split())
    assert not {"boto3", "botocore", "pydantic", "poolkeeper_sandbox"} & loaded
    # Of the server it has only the limits, which are plain numbers.
    assert {name for name in loaded if name.startswith("poolkeeper.")} <= {
        "poolkeeper.domain",
        "poolkeeper.domain.limits",
    }


@pytest.mark.parametrize("command", ["sandbox", "demo"])
def test_without_its_extra_the_sandbox_says_how_to_install_it(command):
    ran = python(f"import sys; sys.modules['moto'] = None\nfrom poolkeeper_client.cli import main; main(['{command}'])")
    assert ran.returncode == 2 and "pip install '.[sandbox]'" in ran.stderr


def test_the_version_is_the_packages(run):
    assert run("--version").out == f"poolkeeper {version('poolkeeper')}\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("pool up", ["update"]),
        ("pool update --max-su", ["--max-surge"]),
        ("pool get demo w", ["web"]),
        ("pool get d", []),
    ],
)
def test_a_shell_completes_commands_flags_and_names(run, server, monkeypatch, words, offered):
    server.on(f"GET {POOLS}", {"nodePools": [pool("web"), pool("batch"), pool("w$(x)")]})
    monkeypatch.setenv("_POOLKEEPER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"poolkeeper {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    ran = run("")
    assert (ran.out.split(), ran.err) == (offered, "")


def test_a_terminal_that_cannot_show_a_character_gets_its_escape(server):
    server.on(f"GET {WEB}", pool(tags={"owner": "Zoë"}))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    ran = subprocess.run([*COMMAND, "pool", "get", "demo", "web"], capture_output=True, env=environment)
    assert ran.returncode == 0 and rb"Zo\xeb" in ran.stdout
