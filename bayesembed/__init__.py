"""Embeddings with error bars.

Names are imported when first used, so that importing the package takes no time.
"""

import importlib
import warnings
from typing import TYPE_CHECKING, Any

from bayesembed.version import __version__ as __version__

_HOMES = {
    "BlockModel": "models.networks.blocks.model",
    "Bootstrap": "inference.bootstrap",
    "CBOW": "models.text.words.word2vec",
    "CompactBilinear": "models.kernels.sketches.tensor_sketch",
    "ConvDic": "models.text.sentences.conv_dic.model",
    "ConvergenceWarning": "posterior.diagnostics",
    "Cooccurrence": "data.cooccurrence",
    "Corpus": "data.corpus",
    "CrossDomain": "models.kernels.cross_domain.model",
    "DCODE": "models.dynamics.dcode.model",
    "DER": "models.networks.communities.der",
    "DataError": "data.errors",
    "Documents": "data.documents",
    "E2C": "models.dynamics.e2c.model",
    "Embedder": "models.adapter",
    "Exact": "inference.exact",
    "FastText": "models.text.words.fast_text",
    "FastTextClassifier": "models.text.classifiers.fast_text",
    "Fit": "posterior.fit",
    "Gibbs": "inference.gibbs",
    "GloVe": "models.text.words.glove",
    "Halves": "inference.halves",
    "KSpace": "models.kernels.sketches.k_space",
    "Kalman": "inference.kalman",
    "KernelCCA": "models.kernels.sketches.supervised",
    "KernelMean": "models.kernels.means.model",
    "KernelPCR": "models.kernels.sketches.supervised",
    "LBL": "models.text.words.lbl",
    "LDA": "models.text.topics.lda",
    "LSA": "models.text.words.counted.lsa",
    "LabelledTexts": "data.labelled_texts",
    "LatentSpace": "models.networks.latent_space.model",
    "LatentTree": "models.kernels.latent_tree.model",
    "LowRankKernel": "models.kernels.low_rank.model",
    "Messages": "data.messages",
    "NUTS": "inference.nuts",
    "Network": "data.network",
    "Pairs": "data.pairs",
    "ParagraphVectors": "models.text.sentences.paragraph_vectors",
    "Point": "inference.point",
    "Program": "models.program.model",
    "RegionCNN": "models.text.classifiers.region_cnn",
    "Relabelling": "models.program.symmetries",
    "Rotation": "models.program.symmetries",
    "SPPMI": "models.text.words.counted.sppmi",
    "SVI": "inference.svi",
    "SignFlip": "models.program.symmetries",
    "SkipGram": "models.text.words.word2vec",
    "SkipThought": "models.text.sentences.skip_thought.model",
    "StateSpace": "models.dynamics.state_space.model",
    "TPME": "models.text.tpme.model",
    "Table": "data.table",
    "TensorSketch": "models.kernels.sketches.tensor_sketch",
    "TimeSeries": "data.time_series",
    "Transitions": "data.transitions",
    "Translation": "models.program.symmetries",
    "calibrate": "evaluate.calibration",
    "compare": "posterior.comparison",
    "load": "models.loading",
    "read_word2vec": "models.text.words.given",
}
_PACKAGES = ("control", "datasets", "evaluate")
__all__ = [*_HOMES, *_PACKAGES]

if TYPE_CHECKING:
    from bayesembed import control as control
    from bayesembed import datasets as datasets
    from bayesembed import evaluate as evaluate
    from bayesembed.data.cooccurrence import Cooccurrence as Cooccurrence
    from bayesembed.data.corpus import Corpus as Corpus
    from bayesembed.data.documents import Documents as Documents
    from bayesembed.data.errors import DataError as DataError
    from bayesembed.data.labelled_texts import LabelledTexts as LabelledTexts
    from bayesembed.data.messages import Messages as Messages
    from bayesembed.data.network import Network as Network
    from bayesembed.data.pairs import Pairs as Pairs
    from bayesembed.data.table import Table as Table
    from bayesembed.data.time_series import TimeSeries as TimeSeries
    from bayesembed.data.transitions import Transitions as Transitions
    from bayesembed.evaluate.calibration import calibrate as calibrate
    from bayesembed.inference.bootstrap import Bootstrap as Bootstrap
    from bayesembed.inference.exact import Exact as Exact
    from bayesembed.inference.gibbs import Gibbs as Gibbs
    from bayesembed.inference.halves import Halves as Halves
    from bayesembed.inference.kalman import Kalman as Kalman
    from bayesembed.inference.nuts import NUTS as NUTS
    from bayesembed.inference.point import Point as Point
    from bayesembed.inference.svi import SVI as SVI
    from bayesembed.models.adapter import Embedder as Embedder
    from bayesembed.models.dynamics.dcode.model import DCODE as DCODE
    from bayesembed.models.dynamics.e2c.model import E2C as E2C
    from bayesembed.models.dynamics.state_space.model import StateSpace as StateSpace
    from bayesembed.models.kernels.cross_domain.model import CrossDomain as CrossDomain
    from bayesembed.models.kernels.latent_tree.model import LatentTree as LatentTree
    from bayesembed.models.kernels.low_rank.model import LowRankKernel as LowRankKernel
    from bayesembed.models.kernels.means.model import KernelMean as KernelMean
    from bayesembed.models.kernels.sketches.k_space import KSpace as KSpace
    from bayesembed.models.kernels.sketches.supervised import KernelCCA as KernelCCA
    from bayesembed.models.kernels.sketches.supervised import KernelPCR as KernelPCR
    from bayesembed.models.kernels.sketches.tensor_sketch import CompactBilinear as CompactBilinear
    from bayesembed.models.kernels.sketches.tensor_sketch import TensorSketch as TensorSketch
    from bayesembed.models.loading import load as load
    from bayesembed.models.networks.blocks.model import BlockModel as BlockModel
    from bayesembed.models.networks.communities.der import DER as DER
    from bayesembed.models.networks.latent_space.model import LatentSpace as LatentSpace
    from bayesembed.models.program.model import Program as Program
    from bayesembed.models.program.symmetries import Relabelling as Relabelling
    from bayesembed.models.program.symmetries import Rotation as Rotation
    from bayesembed.models.program.symmetries import SignFlip as SignFlip
    from bayesembed.models.program.symmetries import Translation as Translation
    from bayesembed.models.text.classifiers.fast_text import FastTextClassifier as FastTextClassifier
    from bayesembed.models.text.classifiers.region_cnn import RegionCNN as RegionCNN
    from bayesembed.models.text.sentences.conv_dic.model import ConvDic as ConvDic
    from bayesembed.models.text.sentences.paragraph_vectors import ParagraphVectors as ParagraphVectors
    from bayesembed.models.text.sentences.skip_thought.model import SkipThought as SkipThought
    from bayesembed.models.text.topics.lda import LDA as LDA
    from bayesembed.models.text.tpme.model import TPME as TPME
    from bayesembed.models.text.words.counted.lsa import LSA as LSA
    from bayesembed.models.text.words.counted.sppmi import SPPMI as SPPMI
    from bayesembed.models.text.words.fast_text import FastText as FastText
    from bayesembed.models.text.words.given import read_word2vec as read_word2vec
    from bayesembed.models.text.words.glove import GloVe as GloVe
    from bayesembed.models.text.words.lbl import LBL as LBL
    from bayesembed.models.text.words.word2vec import CBOW as CBOW
    from bayesembed.models.text.words.word2vec import SkipGram as SkipGram
    from bayesembed.posterior.comparison import compare as compare
    from bayesembed.posterior.diagnostics import ConvergenceWarning as ConvergenceWarning
    from bayesembed.posterior.fit import Fit as Fit


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # NumPyro looks for widgets, which are never used here
        home = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return home if name in _PACKAGES else getattr(home, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
