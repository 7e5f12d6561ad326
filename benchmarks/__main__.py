"""Run benchmarks one after another, each beside its peers, and write their tables for the docs.

python -m benchmarks DATA [NAME]... [--out build/benchmarks]

A benchmark with peers runs in an environment of its own, made on first use, since peers pin other versions of our
libraries. All of them take some hours, and hourly_load needs 25 GB of disk.
"""

import argparse
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from carecast.parallel import cores

ROOT = Path(__file__).parents[1]


class Benchmark(NamedTuple):
    runs: list[str]
    """The arguments of each run of the module, or of another that is named before a colon."""
    peers: str | None = None
    """A file in requirements/."""


BENCHMARKS = {
    "counting_accuracy": Benchmark(["{data}"]),
    "counting_speed": Benchmark(["{data}"], "counting"),
    "hourly_load": Benchmark(
        ["write {scratch} --data {data}", "time {scratch}", "steady {scratch}/steady --data {data}"]
    ),
    "reading": Benchmark(["tables", "pings"]),
    "messages": Benchmark(["{data} speed memory same"]),
    "forecasting": Benchmark(["{data}"], "forecasting"),
    "forest_accuracy": Benchmark(["{data} --quick"]),
    "forest_speed": Benchmark(["{data} --treelite"], "learners"),
    "forest_train": Benchmark([""]),
    "boosted_svr": Benchmark(["{data}"]),
    "waits": Benchmark(["{data} accuracy ahead million speed workspace"]),
    "board": Benchmark(["{data}"]),
    "performance": Benchmark([""]),
    "beds": Benchmark(["{data}"], "beds"),
    "staffing": Benchmark(["{data}"], "staffing"),
    "closed_loop": Benchmark(["", "--feed-min 15 --seeds 12"]),
    "quietest": Benchmark(["{data}"]),
    "ranking": Benchmark(["{data}"]),
    "travel": Benchmark(
        [
            "accuracy {data}",
            "peers {data} --python {python}",
            "commands {data}",
            "large --junction-every 4",
            "large",
        ],
        "travel",
    ),
    "spark": Benchmark(
        [
            "hourly_load: write {scratch} --data {data} --gigabytes 2 --hours 24",
            "speed {scratch} {data}",
            "kill {scratch} {data}",
            "hourly {scratch} {data}",
        ]
    ),
    "web": Benchmark(["{data}"]),
    "staying_up": Benchmark(["{data}"]),
    "judgment": Benchmark(["{data}"]),
    "surges": Benchmark(["{data}"]),
    "public_clock": Benchmark(["{data}"]),
    "mllp": Benchmark([""]),
    "crashes": Benchmark([""]),
    "long_run": Benchmark(["{data} simulated", "{data} quebec"]),
    "sweep": Benchmark([""]),
}


def environment(peers):
    """The Python of an environment that has these peers. Travel's need Python 3.12, and not carecast."""
    folder, uv = ROOT / f".venv-{peers}", [sys.executable, "-m", "uv", "--quiet"]
    version, ours = ("3.12", []) if peers == "travel" else (sys.executable, ["-e", f"{ROOT}[neural,onnx]"])
    subprocess.run([*uv, "venv", "--allow-existing", "--python", version, folder], check=True)
    listed = ROOT / "benchmarks" / "requirements" / f"{peers}.txt"
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", folder, "-r", listed, *ours], check=True
    )
    return folder / "bin" / "python"


def run(name, data, report):
    benchmark = BENCHMARKS[name]
    peers_python = environment(benchmark.peers) if benchmark.peers else sys.executable
    python = sys.executable if benchmark.peers == "travel" else peers_python
    print(
        f"# {name}\n\n{cores()} cores, {platform.platform()}, Python {platform.python_version()}.\n",
        file=report,
    )
    with tempfile.TemporaryDirectory() as scratch:
        for named in benchmark.runs:
            module, _, line = named.rpartition(": ")
            module = f"benchmarks.{module or name}"
            shown = line.format(data="DATA", scratch="FOLDER", python="PEERS_PYTHON")
            print(f"`python -m {module} {shown}`\n", file=report, flush=True)
            words = [
                word.format(data=data, scratch=scratch, python=peers_python) for word in shlex.split(line)
            ]
            subprocess.run([python, "-m", module, *words], stdout=report, cwd=ROOT, check=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "benchmarks")
    given, failed = parser.parse_args(), []
    if unknown := set(given.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    if not given.data.is_dir():
        parser.error(f"{given.data} is not a folder. With make, name the real data as DATA=FOLDER")
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.names or BENCHMARKS:
        print(f"{name} -> {given.out / name}.md", flush=True)
        with (given.out / f"{name}.md").open("w") as report:
            try:
                run(name, given.data.resolve(), report)
            except subprocess.CalledProcessError:
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
