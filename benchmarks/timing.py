"""Clocks for the benchmarks."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """After one run that is not counted."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def run(command: Sequence[object], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def seconds_and_peak_gb(command: Sequence[object], environment: dict[str, str] | None = None) -> tuple[float, float]:
    """The peak is that of the process and its children together, sampled ten times a second."""
    import psutil

    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - began, peak / 2**30


def report(work: str, ours: float, theirs: float | None = None, against: str = "") -> None:
    comparison = f" | {against} {theirs:.3g} s | {theirs / ours:.1f}x" if theirs else ""
    print(f"{work}: {ours:.3g} s{comparison}", flush=True)
