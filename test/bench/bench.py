# SPDX-License-Identifier: MIT
"""Times Tidemark beside other tools, on servers that it starts in $TMPDIR or /var/tmp."""

import argparse
import contextlib
import fnmatch
import os
import signal
import sys
import tempfile
from pathlib import Path

import loads
import running
import upkeep
from servers import Failure
from stand import Stand

# In the order in which they run. "changed" leaves its source out of key order, so it comes late.
WORKLOADS = {
    "load-pg-pg": (loads.first_load, "pg", "pg"),
    "load-my-pg": (loads.first_load, "my", "pg"),
    "load-my-my": (loads.first_load, "my", "my"),
    "load-pg-my": (loads.first_load, "pg", "my"),
    "nothing": (upkeep.nothing_new,),
    "sweep-pg": (upkeep.sweep, "pg"),
    "sweep-my": (upkeep.sweep, "my"),
    "verify-pg-pg": (upkeep.verify, "pg", "pg"),
    "verify-my-pg": (upkeep.verify, "my", "pg"),
    "changed": (upkeep.changed,),
    "latency": (running.latency,),
    "status": (running.status,),
    "idle": (running.idle,),
}


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="where the programs are")
    parser.add_argument("--rows", type=positive, default=2_000_000)
    parser.add_argument("--runs", type=positive, default=3, help="of which the median counts")
    parser.add_argument("workloads", nargs="*", default=[""], metavar="WORKLOAD",
                        help=f"a name, or the start of several: {', '.join(WORKLOADS)}")
    options = parser.parse_args()
    options.chosen = set()
    for start in options.workloads:
        matches = fnmatch.filter(WORKLOADS, start + "*")
        if not matches:
            parser.error(f"no workload starts with {start}; there are {', '.join(WORKLOADS)}")
        options.chosen.update(matches)
    return options


def main():
    options = parse_options()
    failed = False
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.ExitStack() as cleanup:
        # /tmp may be held in memory, where nothing is durable.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(
            prefix="tidemark-bench-", dir=os.getenv("TMPDIR", "/var/tmp"))))
        folder.chmod(0o711)
        stand = Stand(folder, cleanup, options)
        print(f"{options.rows:,} rows, median of {options.runs}, {len(os.sched_getaffinity(0))} "
              "cores. \"x tidemark\" is the time as a multiple of Tidemark's.\nCPU and anonymous "
              "memory (sampled every 50 ms) are the tool's own, without the servers'.", flush=True)
        for name, (workload, *arguments) in WORKLOADS.items():
            try:
                if name in options.chosen:
                    workload(stand, *arguments)
            except (Failure, OSError) as failure:
                print(f"\n{name} FAILED: {failure}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
