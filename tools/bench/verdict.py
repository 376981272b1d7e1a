"""A figure beside its target, in the line that tools/bench/run gathers and plot.gp draws. measure.c has the same."""

import sys
from typing import NoReturn

misses: list[str] = []


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def judge(what: str, figure: float, bound: str, target: float, is_within: bool, failures: int) -> None:
    met = is_within and not failures
    misses.extend([what] * (not met))
    print("met" if met else "MISSED", f"{what:62}", number(figure), bound, number(target),
          *[f"{failures} failed"] * bool(failures), sep="\t", flush=True)


def at_most(what: str, figure: float, target: float, failures: int = 0) -> None:
    judge(what, figure, "at most", target, figure <= target, failures)


def at_least(what: str, figure: float, target: float, failures: int = 0) -> None:
    judge(what, figure, "at least", target, figure >= target, failures)


def conclude() -> NoReturn:
    sys.exit(bool(misses))
