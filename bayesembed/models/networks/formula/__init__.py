"""Formulas, such as "sender(rank) + match(office)", that turn attributes into covariates of pairs."""

from bayesembed.models.networks.formula.columns import read_formula
from bayesembed.models.networks.formula.syntax import check_formula

__all__ = ["check_formula", "read_formula"]
