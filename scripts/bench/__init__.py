"""The parts of ``benchmark.py`` and ``check_gpu.py``."""
