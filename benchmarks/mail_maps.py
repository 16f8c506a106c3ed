"""Draw the topic maps of an archive's folder, which holds `messages.csv.gz` and `actors.csv.gz`.

python benchmarks/mail_maps.py DATA/new-hanover-emails models/new_hanover.png
"""

import sys
from pathlib import Path

import pandas as pd

import bayesembed as be

if __name__ == "__main__":
    folder, picture = map(Path, sys.argv[1:])
    messages = be.Messages(folder / "messages.csv.gz", people=pd.read_csv(folder / "actors.csv.gz", index_col=0))
    be.TPME().fit(messages).plot(color="gender").savefig(picture, dpi=90, bbox_inches="tight")
