cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from hdfast._native.kernels cimport hd_sampler


@cython.final
cdef class Sampler:
    cdef hd_sampler *plan
    cdef object alpha, runs, selection
    cdef readonly Py_ssize_t cells
    cdef Py_ssize_t blocks

    cpdef fill(self, uint64_t key, uint64_t start, bint log, cnp.ndarray out, workers)
    cdef run_in_parts(self, key, start, log, out, Py_ssize_t draws, workers)
    cdef run(
        self,
        uint64_t key,
        uint64_t start,
        bint log,
        cnp.ndarray out,
        size_t first,
        size_t end,
        size_t first_block,
        size_t end_block,
    )
