"""Embed to control: latent dynamics learned from images."""
