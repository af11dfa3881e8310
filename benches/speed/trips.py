"""Round trips to the sink, counted by the time that they take when it is far away."""

import statistics
import time
from dataclasses import replace

from . import product
from .lab import SINKS
from .live import LIVE, Watcher, insert, session
from .processes import Failure, Process, Sample
from .trial import Case, Trial

TABLES = 50
# So long that all else hardly counts. What it adds counts against TableSync.
ROUND_TRIP = 0.1
TRANSACTIONS = 5
RESTARTS = 3
SHAPES = [LIVE, *(replace(LIVE, name=f"live{n}") for n in range(1, TABLES))]


def transaction(key: int) -> str:
    """Each table gets a row, and loses the one before."""
    changes = (
        f"{insert(key, shape.name)}DELETE FROM {shape.name} WHERE id = {key - 1};"
        for shape in SHAPES
    )
    return f"BEGIN; {''.join(changes)} COMMIT"


def trips(trial: Trial) -> Sample:
    source, sink = trial.lab.live_source, trial.sink
    source.empty()
    for shape in SHAPES:
        source.create(shape)
    source.sql(transaction(1))

    def command(port: int) -> list[str]:
        spec = product.spec(LIVE, (source.port, port), sink.kind)
        spec["sources"][0]["tables"] = [{"pattern": r"bench\.live\d*"}]
        return list(map(str, trial.product.command(spec, trial.scratch)))

    with Process([*command(sink.port), "--until-caught-up"], trial.log) as worker:
        worker.finish()
    far = command(trial.lab.far_port(sink, ROUND_TRIP))
    restarts, commits, key = [], [], 1
    with session(sink) as client:
        watcher = Watcher(client)
        watcher.look()
        for _ in range(RESTARTS):
            source.sql(transaction(key := key + 1))
            began = time.monotonic()
            with Process(far, trial.log) as worker:
                watcher.await_rows(key, worker)
                restarts.append(time.monotonic() - began)
                for _ in range(TRANSACTIONS):
                    source.sql(transaction(key := key + 1))
                    began = time.monotonic()
                    watcher.await_rows(key, worker)
                    commits.append(time.monotonic() - began)
    for shape in SHAPES:
        if sink.checksum(shape, shape.name) != source.checksum(shape, shape.name):
            raise Failure(f"{shape.name} differs")
    return Sample(
        commit_trips=statistics.median(commits) / ROUND_TRIP,
        restart_trips=statistics.median(restarts) / ROUND_TRIP,
    )


def cases() -> list[Case]:
    return [Case("trips", sink, "tablesync", trips) for sink in SINKS]
