"""The two directions of a pair together, for compiled code."""

from bayesembed.numerics.compiling import borrowing
from bayesembed.numerics.lanes import Lanes, decay, full, if_positive, log, maximum, softplus_and_sigmoid


@borrowing
def dyad_weights(out: Lanes, back: Lanes, bond: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Given two affinities and `exp(reciprocity)`, the logarithm of a common factor that keeps the rest in range.

    The rest are the summed weights of all four outcomes, of those with the tie out, with the tie back, and with both.
    """
    out_decay, back_decay = decay(out), decay(back)
    out_yes, out_no = if_positive(out, 1, out_decay), if_positive(out, out_decay, 1)
    back_yes, back_no = if_positive(back, 1, back_decay), if_positive(back, back_decay, 1)
    both = out_yes * back_yes * bond
    with_back = out_no * back_yes + both
    every = (1 + out_decay) * back_no + with_back
    return maximum(out, 0) + maximum(back, 0), every, out_yes * back_no + both, with_back, both


@borrowing
def dyad_chances(directed: bool, out: Lanes, back: Lanes, bond: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The log normaliser, and its slopes: the chances of the tie out, of the tie back, and of both."""
    if not directed:
        softplus, chance = softplus_and_sigmoid(out)
        return softplus, chance, full(0), full(0)
    common, every, with_out, with_back, both = dyad_weights(out, back, bond)
    share = 1 / every
    return common + log(every), with_out * share, with_back * share, both * share
