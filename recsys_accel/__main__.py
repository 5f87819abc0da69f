"""Run the command line as ``python -m recsys_accel``."""

from recsys_accel.cli import main

if __name__ == "__main__":
    main()
