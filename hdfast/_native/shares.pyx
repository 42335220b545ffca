"""Closed forms for each cell as a share of its Dirichlet row."""

from enum import IntEnum

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite

from hdfast._native.kernels cimport (
    HD_CELL_REST,
    HD_COMPLEMENT,
    HD_DIGAMMA_GAP,
    HD_LOG_MEAN,
    HD_LOG_SPREAD,
    HD_MEAN,
    HD_MEAN_LOG,
    HD_TOTAL_REST,
    HD_VARIANCE,
    active,
    data_of,
    hd_run,
    hd_shares,
    hd_term,
)

cnp.import_array()


class Term(IntEnum):
    """See hd_term."""

    MEAN = HD_MEAN
    COMPLEMENT = HD_COMPLEMENT
    VARIANCE = HD_VARIANCE
    LOG_MEAN = HD_LOG_MEAN
    MEAN_LOG = HD_MEAN_LOG
    LOG_SPREAD = HD_LOG_SPREAD
    DIGAMMA_GAP = HD_DIGAMMA_GAP
    CELL_REST = HD_CELL_REST
    TOTAL_REST = HD_TOTAL_REST


cdef cnp.ndarray doubles(cnp.npy_intp n):
    return cnp.PyArray_EMPTY(1, &n, cnp.NPY_DOUBLE, 0)


@cython.final
cdef class Shares:
    """An hd_shares. Without `runs`, each cell comes with the sums of its own row."""

    cdef readonly object alpha, totals, minors
    cdef readonly double scale
    cdef object runs

    def __cinit__(self, alpha, totals, minors, double scale=1, runs=None):
        self.alpha, self.totals, self.minors, self.scale = alpha, totals, minors, scale
        self.runs = runs

    @staticmethod
    def of_rows(alpha, runs):
        cdef Py_ssize_t i, rows = 0, cells = 0, n_runs = len(runs)
        cdef const hd_run *layout = <hd_run *> data_of(runs, cnp.NPY_INT64, 2 * n_runs)
        for i in range(n_runs):
            rows += layout[i].rows
            cells += layout[i].rows * layout[i].width
        totals, minors = doubles(rows), doubles(rows)
        cdef double *total = <double *> cnp.PyArray_DATA(totals)
        cdef double *minor = <double *> cnp.PyArray_DATA(minors)
        sum_rows(<double *> data_of(alpha, cnp.NPY_DOUBLE, cells), layout, n_runs, total, minor)
        # Only a plain Dirichlet's one row can overflow.
        if rows != 1 or isfinite(total[0]):
            return Shares(alpha, totals, minors, 1, runs)
        scaled = alpha * 2.0**-64
        sum_rows(<double *> data_of(scaled, cnp.NPY_DOUBLE, cells), layout, n_runs, total, minor)
        return Shares(alpha, totals, minors, 2.0**-64, runs)

    def terms(self, hd_term term):
        cdef hd_run each = hd_run(len(self.alpha), 1)
        cdef hd_shares shares
        shares.runs, shares.n_runs, shares.scale = &each, 1, self.scale
        rows = each.rows
        if self.runs is not None:
            shares.runs = <hd_run *> data_of(self.runs, cnp.NPY_INT64, 0)
            shares.n_runs, rows = len(self.runs), len(self.totals)
        shares.alpha = <double *> data_of(self.alpha, cnp.NPY_DOUBLE, 0)
        shares.totals = <double *> data_of(self.totals, cnp.NPY_DOUBLE, rows)
        shares.minors = <double *> data_of(self.minors, cnp.NPY_DOUBLE, rows)
        terms = doubles(each.rows)
        cdef double *out = <double *> cnp.PyArray_DATA(terms)
        with nogil:
            active().share_terms(&shares, term, out)
        return terms


cdef void sum_rows(
    const double *alpha, const hd_run *runs, Py_ssize_t n_runs, double *totals, double *minors
) noexcept:
    with nogil:
        for i in range(n_runs):
            active().row_sums(alpha, runs[i], totals)
            active().minor_sums(alpha, runs[i], totals, minors)
            alpha += runs[i].rows * runs[i].width
            totals += runs[i].rows
            minors += runs[i].rows
