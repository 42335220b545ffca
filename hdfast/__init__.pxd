# What `cimport hdfast` gives. include/hdfast.h describes each function.

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "hdfast.h":
    int import_hdfast() except -1


cdef extern from "hdfast.h" nogil:
    enum:
        OK "HDFAST_OK"
        NO_MEMORY "HDFAST_NO_MEMORY"
        BAD_INPUT "HDFAST_BAD_INPUT"

    ctypedef struct column "hdfast_column":
        const void *codes
        uint32_t states, bytes

    ctypedef struct sampler "hdfast_sampler":
        pass

    int count "hdfast_count" (
        const column *columns, size_t n_columns, const double *weights, size_t n_rows, double *out
    )
    int sampler_new "hdfast_sampler_new" (
        const double *alpha, const size_t *widths, size_t n_rows, sampler **made
    )
    int draw "hdfast_draw" (
        const sampler *plan, uint64_t key, uint64_t first, size_t n_draws, bint log, double *out
    )
    void sampler_free "hdfast_sampler_free" (sampler *plan)
    double log_rising_sum "hdfast_log_rising_sum" (const double *a, const double *n, size_t count)
