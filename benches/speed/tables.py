"""Many small tables: their first copy, and a restart with a change waiting in each."""

from dataclasses import replace

from . import product
from .lab import SINKS
from .processes import Failure, Sample, metered
from .shapes import Shape
from .trial import Case, Trial

TABLES = 5000
SMALL = Shape("t", 2, {"id": "INT", "name": "VARCHAR(20)", "born": "DATETIME"})
BORN = "'2020-02-29 12:00:00'"


def many_tables(trial: Trial) -> Sample:
    source, sink = trial.lab.live_source, trial.sink
    names = [f"t{number}" for number in range(trial.lab.scaled(TABLES))]
    source.empty()
    source.sql(
        "".join(
            f"{SMALL.definition(name, SMALL.columns)}"
            f"INSERT {name} VALUES (1, '{name}', {BORN}), (2, '{name}', {BORN});"
            for name in names
        )
    )
    spec = product.spec(SMALL, (source.port, sink.port), sink.kind)
    spec["sources"][0]["tables"] = [{"pattern": r"bench\.t\d+"}]
    command = [*trial.product.command(spec, trial.scratch), "--until-caught-up"]

    def catch_up() -> Sample:
        with metered(command, trial.log, source.process, sink.process) as (_, sample):
            pass
        own, theirs = (
            server.sql("".join(f"SELECT * FROM {name} ORDER BY id;" for name in names))
            for server in (sink, source)
        )
        if own != theirs:
            raise Failure("the sink's rows differ from the source's")
        return sample

    first = catch_up()
    source.sql("".join(f"DELETE FROM {name} WHERE id = 1;" for name in names))
    again = catch_up()
    peak = max(first.peak_mb or 0, again.peak_mb or 0)
    return replace(first, restart_seconds=again.seconds, peak_mb=peak)


def cases() -> list[Case]:
    return [Case("tables", sink, "tablesync", many_tables) for sink in SINKS]
