"""The compiled kernels that accelerate the program: a fused gradient and a tempered sweep."""
