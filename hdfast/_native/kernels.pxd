from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "hdfast.h" nogil:
    ctypedef enum hd_status:
        HD_OK, HD_NO_MEMORY, HD_BAD_CODE

    enum:
        HD_READ, HD_MULTIPLY, HD_WRITE, HD_DENSITY_CELLS, HD_DENSITY_PADDING

    ctypedef struct hd_run:
        int64_t rows, width

    ctypedef struct hd_column:
        const void *codes
        uint32_t states, bytes

    ctypedef struct hd_tables:
        const hd_column *columns
        size_t n_columns
        const int64_t *axes
        const int64_t *starts
        const int64_t *offsets

    ctypedef struct hd_integers:
        const char *values
        ptrdiff_t stride
        size_t bytes
        uint8_t *codes
        uint64_t largest

    ctypedef struct hd_lookup:
        const double *values
        size_t n_vectors, cells, n_rows
        double *sums

    ctypedef struct hd_density:
        const double *alpha
        const double *scaled_totals
        const double *log_means
        size_t cells
        double scale

    ctypedef struct hd_log_sum:
        double high, low, magnitude, total, least, most
        bint diverges

    ctypedef struct hd_sampler:
        pass

    ctypedef struct hd_program:
        const int64_t *steps
        size_t words, slots, out_cells

    ctypedef struct hd_networks:
        const double *values
        ptrdiff_t stride
        bint use_logs, are_logs, write_logs

    ctypedef struct hd_kernels:
        const char *name
        void narrow(hd_integers *, size_t, size_t, size_t) nogil
        void recode(const uint8_t *, size_t, const uint8_t *, size_t, uint8_t *) nogil
        hd_status count(
            const hd_tables *, size_t, size_t, const double *, size_t, size_t, double *
        ) nogil
        hd_status locate(const hd_tables *, size_t, size_t, size_t, uint64_t *) nogil
        hd_status sum_cells(const hd_tables *, size_t, const hd_lookup *, size_t, size_t) nogil
        void stirling_rests(const double *, const double *, size_t, double *, double *) nogil
        void log_density_terms(
            const hd_density *, const double *, size_t, bint, double *, double *
        ) nogil
        void row_sums(const double *, hd_run, double *) nogil
        hd_log_sum log_rising_sum(const double *, const void *, bint, size_t) nogil
        hd_log_sum precise_log_moment(const double *, const double *, const hd_run *, size_t) nogil
        hd_status draw(
            const hd_sampler *, uint64_t, uint64_t, size_t, size_t, size_t, bint, double *
        ) nogil
        hd_status run_program(
            const hd_program *, const hd_networks *, size_t, size_t, double *, double *
        ) nogil
        void philox(uint64_t, const uint32_t *, uint32_t *)
        double log_ratio(double, double)
        double exp(double)

    hd_sampler *hd_sampler_new(const double *, const hd_run *, size_t)
    void hd_sampler_free(hd_sampler *)
    size_t hd_sampler_blocks(const hd_sampler *)
    const hd_kernels *hd_supported_kernels(size_t)


cdef const hd_kernels *active() noexcept nogil
cdef int check(hd_status status) except -1
cdef int check_workers(object workers) except -1
cdef void *data_of(object array, int dtype, Py_ssize_t size) except? NULL
