"""Chooses the instruction set, and gives the other bindings its table of kernels."""

import os

from hdfast._native.threads import thread_count

cimport numpy as cnp

cnp.import_array()

cdef const hd_kernels *table = hd_supported_kernels(0)


class BadCodeError(ValueError):
    """A column holds a code that is not one of its states."""


cdef const hd_kernels *active() noexcept nogil:
    return table


cdef int check(hd_status status) except -1:
    if status == HD_NO_MEMORY:
        raise MemoryError("no memory for a kernel's work space")
    if status == HD_BAD_CODE:
        raise BadCodeError("a column holds a code that is not one of its states")
    return 0


cdef int check_workers(object workers) except -1:
    """A job too small for threads still refuses a wrong number of them."""
    if not (workers is None or type(workers) is int and workers > 0):
        thread_count(workers)
    return 0


cdef void *data_of(object array, int dtype, Py_ssize_t size) except? NULL:
    """The buffer of a C-ordered array of this type, with at least `size` entries."""
    if not (
        cnp.PyArray_Check(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= size
    ):
        raise TypeError("an array of the wrong type, layout or size reached a kernel")
    return cnp.PyArray_DATA(array)


def supported_instruction_sets():
    names = []
    while hd_supported_kernels(len(names)):
        names.append(hd_supported_kernels(len(names)).name.decode())
    return names


def instruction_set():
    """The instruction set in use: "avx512", "avx2" or "baseline" (SSE2 or NEON)."""
    return table.name.decode()


def use_instruction_set(name):
    global table
    names = supported_instruction_sets()
    if name not in names:
        raise ValueError(f"HDFAST_SIMD is {name!r}, and this processor supports {names}")
    table = hd_supported_kernels(names.index(name))


def philox(uint64_t key, counter):
    cdef uint32_t[4] words = counter
    cdef uint32_t[4] out
    table.philox(key, words, out)
    return out


def log_ratio(double p, double q):
    return table.log_ratio(p, q)


def exp(double x):
    return table.exp(x)


if os.environ.get("HDFAST_SIMD"):
    use_instruction_set(os.environ["HDFAST_SIMD"].lower())
