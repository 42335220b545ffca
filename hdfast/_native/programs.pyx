"""Runs sum-product programs over the tables of many networks."""

import numpy as np

from hdfast._native.threads import run_tasks, split

cimport numpy as cnp
from libc.stdint cimport int64_t

from hdfast._native.kernels cimport (
    HD_MULTIPLY,
    HD_READ,
    HD_WRITE,
    active,
    check,
    data_of,
    hd_networks,
    hd_program,
    hd_status,
)

cnp.import_array()

READ, MULTIPLY, WRITE = HD_READ, HD_MULTIPLY, HD_WRITE

cdef Py_ssize_t TASK_OPERATIONS = 1 << 19


cdef run_range(hd_program program, hd_networks networks, draws, out, least):
    cdef size_t first = draws[0], end = draws[1]
    cdef double *results = <double *> data_of(out, cnp.NPY_DOUBLE, end * program.out_cells)
    cdef double *sums = <double *> data_of(least, cnp.NPY_DOUBLE, end)
    cdef hd_status status
    with nogil:
        status = active().run_program(&program, &networks, first, end, results, sums)
    check(status)


def run_program(plan, cnp.ndarray values, bint use_logs, bint are_logs, bint write_logs, workers):
    """Results and `least` (see hdfast.h) for the networks in the rows of `values`."""
    cdef hd_program program
    cdef hd_networks networks
    program.steps = <int64_t *> data_of(plan.steps, cnp.NPY_INT64, 0)
    program.words, program.slots, program.out_cells = len(plan.steps), plan.slots, plan.out_cells
    if len(values):
        networks.values = <double *> data_of(values[0], cnp.NPY_DOUBLE, 0)
    networks.stride = cnp.PyArray_STRIDE(values, 0) // <Py_ssize_t> sizeof(double)
    networks.use_logs, networks.are_logs, networks.write_logs = use_logs, are_logs, write_logs
    out, least = np.empty((len(values), plan.out_cells)), np.empty(len(values))
    # Whole strides of networks, unless even one is long work.
    step = TASK_OPERATIONS // plan.operations + 31 & -32 or 32 * TASK_OPERATIONS // plan.operations
    tasks = split(len(values), max(step, 1))
    run_tasks(lambda draws: run_range(program, networks, draws, out, least), tasks, workers)
    return out, least
