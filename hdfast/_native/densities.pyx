"""Dirichlet log-densities, and the special functions in their constants."""

import numpy as np

from hdfast._native.threads import run_tasks, split

cimport cython
cimport numpy as cnp

from hdfast._native.kernels cimport (
    HD_DENSITY_CELLS,
    HD_DENSITY_PADDING,
    active,
    check_workers,
    data_of,
    hd_density,
)

cnp.import_array()

cdef Py_ssize_t TASK_CELLS = 1 << 17


def stirling_rests(shapes, logs):
    """log Gamma(a) - a log a + a, and digamma(a + 1) - log a, from a and log a."""
    cdef size_t n = len(shapes)
    cdef const double *a = <double *> data_of(shapes, cnp.NPY_DOUBLE, n)
    cdef const double *log_a = <double *> data_of(logs, cnp.NPY_DOUBLE, n)
    rests = np.empty((2, n))
    cdef double *out = <double *> data_of(rests, cnp.NPY_DOUBLE, 2 * n)
    with nogil:
        active().stirling_rests(a, log_a, n, out, out + n)
    return rests


@cython.final
cdef class DensityTerms:
    """An hd_density, from its rows of `constants`: alpha, scaled totals and log means."""

    cdef hd_density plan
    cdef object constants

    def __cinit__(self, constants, double scale):
        self.plan.cells, self.plan.scale = constants.shape[1], scale
        length = max(HD_DENSITY_CELLS, constants.shape[1]) + HD_DENSITY_PADDING
        self.constants = constants.take(np.arange(length), 1, mode="wrap")
        self.plan.alpha = <double *> data_of(self.constants, cnp.NPY_DOUBLE, 0)
        self.plan.scaled_totals = self.plan.alpha + <size_t> self.constants.shape[1]
        self.plan.log_means = self.plan.scaled_totals + <size_t> self.constants.shape[1]

    def at(self, points, bint are_logs, workers):
        """Each point's sum of terms, and its sum of probabilities, which is NaN if one is < 0."""
        sums = np.zeros((2, len(points)))
        if points.size < 2 * TASK_CELLS:
            check_workers(workers)
            self.add(points, are_logs, sums, (0, len(points)))
        else:
            tasks = split(len(points), max(TASK_CELLS // points.shape[1], 1))
            run_tasks(lambda task: self.add(points, are_logs, sums, task), tasks, workers)
        return sums

    cdef add(self, points, bint are_logs, sums, task):
        cdef size_t first = task[0], end = task[1], n = len(points), cells = self.plan.cells
        cdef const double *values = <double *> data_of(points, cnp.NPY_DOUBLE, n * cells)
        cdef double *out = <double *> data_of(sums, cnp.NPY_DOUBLE, 2 * n) + first
        with nogil:
            active().log_density_terms(
                &self.plan, values + first * cells, end - first, are_logs, out, out + n
            )
