"""The kernels, one a folder. Each is an object that is built once on a backend, and then called.

A folder's ``arrays.py`` has the kernel's class, in plain array code. That is its definition, and
runs on any backend. Beside it stand faster versions, as subclasses in modules that are named after
their tool, such as ``numba.py``. Building the class gives the version that the backend prefers.
"""
