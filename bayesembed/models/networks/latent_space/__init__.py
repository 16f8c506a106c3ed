"""The latent space model of a network, and the compiled code that accelerates it."""
