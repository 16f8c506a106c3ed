"""How much the containers take in. Sizes are checked before the memory is spent."""

from typing import NamedTuple

from bayesembed.data.errors import DataError


class Limit(NamedTuple):
    most: int
    unit: str
    bytes_each: int  # at the peak of reading, or 0 if the limit is one of time
    remedy: str

    def check(self, count: int, subject: str) -> None:
        if count > self.most:
            cost = f"about {count * self.bytes_each / 1e9:,.0f} GB of memory" if self.bytes_each else "too long"
            raise DataError(
                f"{subject} {count:,} {self.unit}, which would take {cost}. The limit is {self.most:,}. {self.remedy}"
            )


_A_PART = "Select the rows and columns that you need, as polars' scan_csv and scan_parquet can, and pass the frame."

NODES = Limit(10**7, "nodes", 250, "Give a table of edges among the nodes that you need. It leaves out isolates.")
TIES = Limit(5 * 10**7, "entries", 150, "Keep only the strongest ties, or those among some of the nodes.")
DENSE_CELLS = Limit(10**9, "cells", 8, "Give a SciPy sparse matrix or a table of edges.")
TABLE_CELLS = Limit(5 * 10**8, "cells", 16, _A_PART)
TEXT_BYTES = Limit(10**9, "bytes or more of text", 15, _A_PART)
MARKUP_BYTES = Limit(5 * 10**8, "bytes or more of markup", 20, "Save its edges or rows as CSV or Parquet.")
