"""One error for a device that runs out of memory, after which the process can go on."""

import re
from collections.abc import Callable
from functools import wraps

from recsys_accel.errors import RecsysError, TooLargeError

# XLA and CUDA's libraries each have one type for all failures, so only the text tells.
_SIGNS = re.compile(r"^.*(RESOURCE_EXHAUSTED|[Oo]ut of memory|_STATUS_ALLOC_FAILED).*", re.M)


def explaining_exhaustion[**Arguments, Result](
    work: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Make a function raise ``TooLargeError`` where JAX or CuPy can get no more memory."""

    @wraps(work)
    def explained(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return work(*arguments, **options)
        except (MemoryError, RuntimeError, ValueError) as error:
            if isinstance(error, RecsysError) or not (sign := _SIGNS.search(str(error))):
                raise
        # Out here it is not chained to the library's error, whose frames hold the device's arrays
        # for as long as a notebook or a caller keeps it.
        raise TooLargeError(
            f"The device ran out of memory ({sign[0].strip(' .')}). Use a smaller model, free what "
            "other models and programs hold there, or try backend='numpy'."
        )

    return explained
