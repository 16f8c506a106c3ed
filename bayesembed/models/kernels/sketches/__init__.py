"""scikit-learn estimators for polynomial kernels, built on sketches. They load neither JAX nor numba."""
