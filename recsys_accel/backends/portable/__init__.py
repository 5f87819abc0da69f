"""Kernels as array code, for any namespace ``xp``, and the layout of their inputs."""
