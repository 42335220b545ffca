"""Build with `python setup.py build_ext --inplace`, where hdfast and Cython are installed."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import hdfast

extensions = [
    Extension("agreement", ["agreement.pyx"], include_dirs=[hdfast.get_include()]),
    Extension("rising", ["rising.c"], include_dirs=[hdfast.get_include()]),
]
# Cython finds an installed hdfast by itself, but not an editable one.
setup(ext_modules=cythonize(extensions, include_path=[str(Path(hdfast.__file__).parents[1])]))
