"""The engines by name."""

from bayesembed.inference.bootstrap import Bootstrap
from bayesembed.inference.engine import Engine
from bayesembed.inference.exact import Exact
from bayesembed.inference.gibbs import Gibbs
from bayesembed.inference.halves import Halves
from bayesembed.inference.kalman import Kalman
from bayesembed.inference.nuts import NUTS
from bayesembed.inference.point import Point
from bayesembed.inference.svi import SVI

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (Gibbs, NUTS, SVI, Kalman, Exact, Halves, Point, Bootstrap)
}
