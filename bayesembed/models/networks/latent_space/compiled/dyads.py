"""The two directions of a pair together, for compiled code.

A pair's normaliser comes in two parts: a logarithm, and a factor near 1. Multiplying the factors first saves most
logarithms, and so many of them cannot overflow: each is at most 2, or with two directions 3 + exp(reciprocity).
"""

from bayesembed.numerics.compiling import borrowing
from bayesembed.numerics.lanes import Lanes, decay, full, if_positive, maximum

SAFE_PRODUCT, SAFE_DIRECTED_PRODUCT = 64, 4


@borrowing
def dyad(directed: bool, out: Lanes, back: Lanes, bond: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """The normaliser's two parts, and the chances of the tie out, of the tie back and of both.

    It takes the two affinities and `exp(reciprocity)`.
    """
    return dyad_given(directed, out, back, (decay(out), decay(back)), bond)


@borrowing
def dyad_given(
    directed: bool, out: Lanes, back: Lanes, decays: tuple[Lanes, Lanes], bond: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Likewise, given the `decay` of each affinity."""
    out_decay, back_decay = decays
    out_yes = if_positive(out, 1, out_decay)
    if not directed:
        return maximum(out, 0), 1 + out_decay, out_yes / (1 + out_decay), full(0), full(0)
    back_yes, back_no = if_positive(back, 1, back_decay), if_positive(back, back_decay, 1)
    both = out_yes * back_yes * bond
    with_out, with_back = out_yes * back_no + both, if_positive(out, out_decay, 1) * back_yes + both
    every = (1 + out_decay) * back_no + with_back
    share = 1 / every
    return maximum(out, 0) + maximum(back, 0), every, with_out * share, with_back * share, both * share
