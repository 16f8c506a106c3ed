"""gensim's LsiModel on a matrix of contexts by words, for `elsewhere.peer`."""

import sys
import time

import numpy as np
from gensim.models import LsiModel
from scipy import sparse

job = np.load(path := sys.argv[-1])
matrix = sparse.csc_matrix((job["data"], job["indices"], job["indptr"]), shape=job["shape"][::-1])
began = time.process_time()
model = LsiModel(matrix, int(job["dim"]), dict(enumerate(range(matrix.shape[0]))), dtype=np.float32, random_seed=0)
np.savez(path, vectors=model.projection.u, seconds=time.process_time() - began)
