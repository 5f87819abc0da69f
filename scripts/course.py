"""Install the package into ``.venv``, and open a copy of the course in JupyterLab."""

import sys

import environment

if __name__ == "__main__":
    environment.prepare("notebooks")
    sys.exit(environment.run("recsys_accel", "course", *(sys.argv[1:] or ["my-course", "--open"])))
