"""Where extensions find hdfast's C header."""

import os


def get_include() -> str:
    """The folder that holds ``hdfast.h``, for an extension's ``include_dirs``."""
    return os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")
