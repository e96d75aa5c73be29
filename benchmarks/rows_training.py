"""The rows about leaving a catchpoint on while a model trains."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from bench import SOURCES, Bench, Figure, Row
from sessions import Command, Failure, Json, Session

STEPS, FEW_STEPS = 31, 3
# Atomic additions make the gradients' last bits vary between plain runs too. A step lowers the loss by far more.
LOSS_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Training:
    """What a run reported. One that failed in its second way of training still has the figures of its first."""

    findings: Mapping[str, float]
    failure: Failure | None

    def seconds(self, way: str) -> float:
        if way not in self.findings:
            raise self.failure or Failure(f"there is no figure for {way}")
        return self.findings[way]

    def losses(self, way: str) -> list[float]:
        return [value for name, value in self.findings.items() if name.startswith(f"{way} loss")]


def train(steps: int, *ways: str, variables: Mapping[str, str] | None = None, under: Command = ()) -> Training:
    with Session([*under, sys.executable, SOURCES / "training_program.py", steps, *ways], variables) as session:
        try:
            session.finish(patience=90)
        except Failure as failure:
            return Training(session.findings, failure)
        if variables and not session.findings["has warpstop"]:
            raise session.failure("the driver did not load warpstop")
        return Training(session.findings, None)


@cache
def plain_training() -> Training:
    return train(STEPS, "eager", "graph")


def checked(run: Training, way: str) -> Json:
    """Fails unless the run has the plain run's losses, and gives the details for its row."""
    plain = plain_training()
    plain.seconds(way)
    run.seconds(way)
    pairs = list(zip(plain.losses(way), run.losses(way), strict=False))
    differences = [abs(theirs / ours - 1) for ours, theirs in pairs]
    if (way == "eager" and differences[0] != 0) or not all(each <= LOSS_TOLERANCE for each in differences):
        raise Failure(f"the losses differ from the plain run's: {pairs}")
    return {"loss_difference": max(differences), "first_step": run.findings[f"{way} first"]}


def catch_hang(bench: Bench) -> Iterator[Row]:
    ours = train(STEPS, "eager", "graph", variables=bench.injected(catch="hang 60"))
    for way, measure in (
        ("eager", "A small GPT-2's training step under `catch hang 60`"),
        ("graph", "The same step as a CUDA graph"),
    ):
        details, plain = checked(ours, way), plain_training().seconds(way)
        yield Row(f"training-{way}", measure, "s", ours.seconds(way), 1.15 * plain, plain, details=details)
    if ours.failure:
        raise ours.failure


def catch_memory(bench: Bench) -> Iterator[Row]:
    ours = train(STEPS // 3, "eager", variables=bench.injected(catch="memory"))
    details, plain = checked(ours, "eager"), plain_training().seconds("eager")
    print(f"  a step under `catch memory` takes {ours.seconds('eager'):.4f} s", flush=True)
    theirs = train(FEW_STEPS, "eager", under=["compute-sanitizer", "--tool", "memcheck"])
    checked(theirs, "eager")
    seconds, other = ours.seconds("eager"), Figure(theirs.seconds("eager"))
    measure = "A small GPT-2's training step under `catch memory` and memcheck"
    yield Row("training-memory", measure, "s", seconds, other.value / 10, plain, other, "checks", details)
    if ours.failure:
        raise ours.failure
