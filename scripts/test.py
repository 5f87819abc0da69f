"""Install the package and its test tools into ``.venv``, then run pytest with these arguments."""

import sys

import environment

if __name__ == "__main__":
    environment.prepare("test")
    sys.exit(environment.run("pytest", *sys.argv[1:]))
