"""The ``recsys-accel`` command. Results go to standard output, messages to standard error."""

from recsys_accel.cli.app import main

__all__ = ["main"]
