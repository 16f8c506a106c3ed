"""The latent space model of a network."""
