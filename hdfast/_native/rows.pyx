"""Jobs on columns of codes under a network: filling them, and solving for their holes."""

import numpy as np

from hdfast._native.threads import run_tasks, split

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from hdfast._native.counting cimport Counter
from hdfast._native.kernels cimport (
    HD_TOO_LARGE,
    Watch,
    active,
    check,
    data_of,
    hd_hole_job,
    hd_imputation,
    hd_model,
    hd_row_job,
    hd_status,
    hd_watch,
)

cnp.import_array()

# In entries: rows times variables. Preparing a cell to simulate from costs as much as many.
cdef Py_ssize_t SIMULATED_TASK = 1 << 22, SOLVED_TASK = 1 << 16, CELL_ENTRIES = 32


class RowTooLargeError(ValueError):
    """The holes of the row `args[0]` need more memory than is allowed."""


cdef check_row(hd_status status, row):
    if status == HD_TOO_LARGE:
        raise RowTooLargeError(row)
    check(status)


cdef const int64_t *integers(array, Py_ssize_t size) except? NULL:
    return <int64_t *> data_of(array, cnp.NPY_INT64, size)


@cython.final
cdef class RowWork:
    """Columns of codes under each network in the rows of `values`.

    `graph` has the arrays of an hd_model. `address` is the random key, and the numbers of the
    first network and the first row.
    """

    cdef hd_model model
    cdef hd_row_job job
    cdef tuple owners
    cdef Py_ssize_t networks, variables, cells, rows

    def __cinit__(self, Counter columns, graph, values, n_rows, address=(0, 0, 0)):
        self.owners, self.model.tables = (columns, graph, values), columns.tables
        self.networks, self.variables, self.rows = len(values), columns.tables.n_columns, n_rows
        if columns.n_tables != self.variables or columns.rows < self.rows:
            raise ValueError("the columns do not fit the network")
        self.cells = columns.tables.offsets[self.variables]
        self.model.table_of = integers(graph.table_of, self.variables)
        self.model.order = integers(graph.order, self.variables)
        self.model.child_starts = integers(graph.child_starts, self.variables + 1)
        self.model.children = integers(graph.children, 0)
        self.job.values = <double *> data_of(values, cnp.NPY_DOUBLE, self.networks * self.cells)
        self.job.key, self.job.network_offset, self.job.row_offset = address
        self.job.n_rows = n_rows

    cdef list tasks(self, entries, setting_up):
        rows = max(min(max(entries, 8 * setting_up) // self.variables + 1, self.rows), 1)
        networks = max(entries // (rows * self.variables + setting_up), 1)
        return [a + b for a in split(self.networks, networks) for b in split(self.rows, rows)]

    cdef hd_row_job part(self, task):
        cdef hd_row_job job = self.job
        job.first_network, job.end_network, job.first_row, job.end_row = task
        return job

    def simulate(self, workers):
        """Fills the columns, which have `n_rows` for each network in turn."""
        if (<Counter> self.owners[0]).rows != self.networks * self.rows:
            raise ValueError("the columns do not fit the networks")
        entries = max(SIMULATED_TASK, self.variables << 13)
        tasks = self.tasks(entries, CELL_ENTRIES * self.cells)
        run_tasks(lambda task: self.simulate_part(task), tasks, workers)

    cdef simulate_part(self, task):
        cdef hd_row_job job = self.part(task)
        cdef hd_status status
        with nogil:
            status = active().simulate(&self.model, &job)
        check(status)

    cdef hd_hole_job hole_job(self, turn, max_bytes, target) except *:
        return hd_hole_job(integers(turn, self.variables), target, int(max_bytes), NULL, NULL)

    def solve(self, turn, max_bytes, workers, target=-1):
        """With `values` as logs: each row's log probability, or the class logs of a `target`."""
        cdef hd_hole_job holes = self.hole_job(turn, max_bytes, target)
        results = totals = np.empty((self.networks, self.rows))
        holes.log_totals = <double *> data_of(totals, cnp.NPY_DOUBLE, 0)
        if target >= 0:
            states = self.model.tables.columns[holes.target].states
            results = np.empty((self.networks, self.rows, states))
            holes.class_logs = <double *> data_of(results, cnp.NPY_DOUBLE, 0)
        watch, tasks = Watch(), self.tasks(SOLVED_TASK, 0)
        watch.run(lambda task: self.solve_part(holes, task, watch), tasks, workers)
        return results

    cdef solve_part(self, hd_hole_job holes, task, Watch watch):
        cdef hd_row_job job = self.part(task)
        cdef hd_watch alarm = watch.alarm()
        cdef size_t row = 0
        cdef hd_status status
        job.watch = &alarm
        with nogil:
            status = active().solve_holes(&self.model, &job, &holes, &row)
        check_row(status, row)

    def impute(self, turn, max_bytes, Counter filled, counts, alike, first, end, Watch watch):
        """With `values` as one vector of shapes: sweeps `first` to `end` of an hd_imputation."""
        if filled.rows != self.rows or filled.n_tables != self.variables:
            raise ValueError("the filled columns do not fit the others")
        cdef hd_hole_job holes = self.hole_job(turn, max_bytes, -1)
        cdef hd_row_job job = self.part((first, end, 0, self.rows))
        cdef hd_imputation state = hd_imputation(
            filled.tables.columns,
            job.values,
            <double *> data_of(counts, cnp.NPY_DOUBLE, self.cells),
            integers(alike, self.rows),
        )
        cdef hd_watch alarm = watch.alarm()
        cdef size_t row = 0
        cdef hd_status status
        job.watch = &alarm
        with nogil:
            status = active().impute(&self.model, &job, &holes, &state, &row)
        check_row(status, row)


def state_of_uniform(probabilities, uint64_t uniform):
    """The state that simulation gives at a 63-bit uniform."""
    cdef size_t n = len(probabilities)
    bounds = np.empty(n, np.uint64)
    return active().state_of_uniform(
        <double *> data_of(probabilities, cnp.NPY_DOUBLE, n),
        n,
        uniform,
        <uint64_t *> data_of(bounds, cnp.NPY_UINT64, n),
    )
