cimport cython

from hdfast._native.kernels cimport hd_lookup, hd_tables


@cython.final
cdef class Counter:
    cdef hd_tables tables
    cdef tuple owners
    cdef Py_ssize_t rows, n_tables

    cdef count_in_parts(self, counts, weights, n_tables, wanted_tasks, workers)
    cdef add(self, counts, weights, rows, tables)
    cdef locate_rows(self, size_t table, rows, cells)
    cdef look_up_part(self, hd_lookup job, task)
