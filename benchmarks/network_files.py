"""Read public network files as they are published, and time the reading of large edge lists.

python benchmarks/network_files.py DATA    prints what was read from each DATA/<name>/raw
python benchmarks/network_files.py --time  reads 100,000 and a million edges, each in a process of its own
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bayesembed import Network

FILES = [
    ("ca-grqc/raw/CA-GrQc.txt", {}),
    ("cora/raw/cora.gml", {}),
    ("dolphins/raw/dolphins.net", {}),
    ("email-eu-core/raw/email-Eu-core.txt", {"nodes": "email-Eu-core-department-labels.txt"}),
    ("facebook-pages/raw/edges.csv", {"nodes": "target.csv"}),
    ("football/raw/football.gml", {}),
    ("graph-products-authors/raw/sandi.net", {}),
    *((f"gset/raw/{name}.txt", {}) for name in ("G11", "G12")),
    *((f"gset/raw/{name}.txt.gz", {}) for name in ("G1", "G14", "G32", "G33")),
    ("les-miserables/raw/lesmis.graphml", {}),
    ("netscience/raw/netscience.mtx", {}),
    ("polblogs/raw/polblogs.gml", {}),
    ("primary-school/raw/sp_data_school_day_1_g.gexf", {}),
    ("sampson-monks/raw/Sampson.zip", {"part": "Sampson"}),
    ("sampson-monks/raw/Sampson.zip", {"part": "Sampson_T4"}),
]


def print_counts(data: Path) -> None:
    for name, options in FILES:
        path = data / name
        options = {key: path.with_name(value) if key == "nodes" else value for key, value in options.items()}
        network = Network(path, **options)
        print(f"{name}: {network}\n- Attributes: {network.attributes.columns.tolist()}\n")


def print_times() -> None:
    rng = np.random.default_rng(0)
    for n_edges in (10**5, 10**6):
        table = pd.DataFrame(rng.integers(n_edges // 10, size=(n_edges, 2)), columns=["source", "target"])
        named = ("user" + table.astype(str)).assign(weight=rng.random(n_edges).round(4))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            table.to_csv(folder / "integers.csv", index=False)
            table.to_parquet(folder / "integers.parquet")
            (folder / "snap.txt").write_text("# Directed graph\n" + table.to_csv(sep="\t", index=False, header=False))
            named.to_csv(folder / "names_and_weights.csv", index=False)
            for path in sorted(folder.iterdir()):
                subprocess.run([sys.executable, __file__, "--read", path], check=True)


def print_time(path: Path) -> None:
    start = time.process_time()
    network = Network(path)
    seconds, status = time.process_time() - start, Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1000  # getrusage would include the parent's peak
    print(f"{path.name}: {network.n_ties:,} ties in {seconds:.2f} s of CPU, process at most {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--read", type=Path, help="time the reading of one file")
    arguments = parser.parse_args()
    if arguments.data:
        print_counts(arguments.data)
    if arguments.time:
        print_times()
    if arguments.read:
        print_time(arguments.read)
