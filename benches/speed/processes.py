"""Starts programs so that none outlives the benchmark, and counts what they use."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

REPO = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TABLESYNC_TOOLS") or REPO / ".tools").resolve()
TICKS = os.sysconf("SC_CLK_TCK")
PATIENCE = 1800

Command = Sequence[str | Path]


class Failure(Exception):
    """Its message is meant for the user."""


class Skipped(Exception):
    """A peer cannot be had here."""


def install(name: str) -> Path:
    result = subprocess.run([REPO / "scripts/tools.py", name], check=False)
    if result.returncode != 0:
        raise Skipped(f"{name} could not be installed")
    return TOOLS / name


class Process:
    """A program and its children, with their output in a log."""

    def __init__(self, command: Command, log: Path, user: Command = ()) -> None:
        self.log = log
        with log.open("w") as output:
            self.child = subprocess.Popen(
                ["setpriv", *user, "--pdeathsig=KILL", *command],
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal(signal.SIGKILL)
        self.child.wait()

    def signal(self, number: signal.Signals) -> None:
        if self.child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def failure(self) -> Failure:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-12:])
        return Failure(f"exit status {self.child.returncode}; {self.log} ends:\n{tail}")

    def check_alive(self) -> None:
        if self.child.poll() is not None:
            raise self.failure()

    def finish(self) -> None:
        # A wait with a timeout polls, which would blur the time.
        alarm = threading.Timer(PATIENCE, self.signal, [signal.SIGKILL])
        alarm.start()
        try:
            if self.child.wait() != 0:
                raise self.failure()
        finally:
            alarm.cancel()

    def cpu(self) -> float:
        """Seconds used so far, with those of children, ended or not."""
        pid = self.child.pid
        while True:
            own, ended = ticks(pid)
            with suppress(FileNotFoundError, ProcessLookupError):
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                living = sum(sum(ticks(int(child))) for child in children)
                if ticks(pid)[1] == ended:
                    return (own + ended + living) / TICKS


def ticks(pid: int) -> tuple[int, int]:
    """Of a process, and of its ended children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12]), int(fields[13]) + int(fields[14])


def machine_cpu() -> float:
    user, nice, system, _, _, *rest = Path("/proc/stat").read_text().split()[1:9]
    return sum(map(int, [user, nice, system, *rest])) / TICKS


def shell(script: str) -> Command:
    return ["bash", "-e", "-o", "pipefail", "-c", script]


def side_by_side(first: str, second: str) -> Command:
    return shell(f"({first}) & ({second}); wait $!")


def run(command: Command, log: Path, user: Command = ()) -> None:
    with Process(command, log, user) as process:
        process.finish()


@dataclass
class Sample:
    """One run of one case. CPU is in seconds."""

    seconds: float | None = None
    tool_cpu: float | None = None
    source_cpu: float | None = None
    sink_cpu: float | None = None
    # The benchmark's own, and that of strangers: it tells whether the machine is quiet.
    other_cpu: float | None = None
    peak_mb: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    per_second: float | None = None
    commit_trips: float | None = None
    restart_trips: float | None = None
    restart_seconds: float | None = None
    prepare_seconds: float | None = None


@contextmanager
def metered(
    command: Command, log: Path, source: Process, sink: Process
) -> Iterator[tuple[Process, Sample]]:
    """Start a command. Once the block has ended, wait for it and fill the sample in."""
    # A child of this process would count this process's memory in its peak.
    usage = log.with_suffix(".usage")
    timed = [str(TOOLS / "time/bin/time"), f"--output={usage}", "-f", "%U %S %M"]
    sample = Sample()
    before = source.cpu(), sink.cpu(), machine_cpu()
    start = time.monotonic()
    with Process([*timed, "setpriv", "--pdeathsig=KILL", *command], log) as process:
        yield process, sample
        process.finish()
    sample.seconds = time.monotonic() - start
    user, system, kilobytes = map(float, usage.read_text().split())
    sample.tool_cpu, sample.peak_mb = user + system, kilobytes / 1024
    sample.source_cpu = source.cpu() - before[0]
    sample.sink_cpu = sink.cpu() - before[1]
    counted = sample.tool_cpu + sample.source_cpu + sample.sink_cpu
    sample.other_cpu = max(0, machine_cpu() - before[2] - counted)
