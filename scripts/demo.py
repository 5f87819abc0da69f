"""Install the package into ``.venv``, then train, evaluate and recommend on generated data."""

import sys

import environment

if __name__ == "__main__":
    environment.prepare()
    sys.exit(environment.run("recsys_accel", "demo", *sys.argv[1:]))
