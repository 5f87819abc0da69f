"""NumPy dressed as CuPy, so that the CuPy backend's own code runs without a GPU.

Like CuPy's, its arrays refuse to mix with the host's, which catches a missing transfer.
"""

from types import SimpleNamespace

import numpy as np


def _on_host(value):
    if type(value) is np.ndarray and value.ndim:
        raise TypeError("A host array met a device array.")
    return value.view(np.ndarray) if isinstance(value, DeviceArray) else value


def _on_device(function):
    def call(*arguments, **options):
        with np.errstate(all="ignore"):  # A GPU does not warn of overflow.
            return np.asarray(function(*map(_on_host, arguments), **options)).view(DeviceArray)

    return call


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
        if out is not None:
            options["out"] = tuple(map(_on_host, out))
        return _on_device(getattr(ufunc, method))(*inputs, **options)


def _asnumpy(array):
    assert isinstance(array, DeviceArray)
    return np.array(array)


_FUNCTIONS = "arange eye maximum ones sort swapaxes take_along_axis where zeros_like"

cupy = SimpleNamespace(
    __version__="stand-in",
    asarray=lambda array: np.array(array).view(DeviceArray),
    asnumpy=_asnumpy,
    linalg=SimpleNamespace(solve=_on_device(np.linalg.solve)),
    cuda=SimpleNamespace(
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        runtime=SimpleNamespace(
            getDevice=lambda: 0, getDeviceProperties=lambda _: {"name": b"NumPy"}
        ),
    ),
    **{name: _on_device(getattr(np, name)) for name in _FUNCTIONS.split()},
)
