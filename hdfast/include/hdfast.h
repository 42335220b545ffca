/* hdfast's three kernels, for C and C++ extensions. There is nothing to link.

   Call import_hdfast() once in each source file, with the GIL held. The other functions need no
   GIL, run on the calling thread and may be called from many at once. */
#ifndef HDFAST_H
#define HDFAST_H

#include <stddef.h>
#include <stdint.h>

/* Functions are only ever added, so an extension works with this version and all later ones. */
#define HDFAST_API_VERSION 1

enum { HDFAST_OK, HDFAST_NO_MEMORY, HDFAST_BAD_INPUT };

/* Contiguous codes from 0 to states - 1, each of 1 or 2 bytes. */
typedef struct {
    const void *codes;
    uint32_t states, bytes;
} hdfast_column;

typedef struct hd_sampler hdfast_sampler;

typedef struct {
    uint32_t version;
    int (*count)(const hdfast_column *, size_t, const double *, size_t, double *);
    int (*sampler_new)(const double *, const size_t *, size_t, hdfast_sampler **);
    int (*draw)(const hdfast_sampler *, uint64_t, uint64_t, size_t, int, double *);
    void (*sampler_free)(hdfast_sampler *);
    double (*log_rising_sum)(const double *, const double *, size_t);
} hdfast_api;

#ifndef HDFAST_BUILDING
#include <Python.h>

static const hdfast_api *hdfast_functions;

/* 0, or -1 with an exception set. */
static inline int import_hdfast(void) {
    hdfast_functions = (const hdfast_api *)PyCapsule_Import("hdfast._C_API", 0);
    if (!hdfast_functions) return -1;
    if (hdfast_functions->version >= HDFAST_API_VERSION) return 0;
    PyErr_SetString(PyExc_ImportError, "this extension was built for a later hdfast");
    return -1;
}

/* Adds rows to the row-major table over all the columns. With NULL weights, a row counts 1.
   After HDFAST_BAD_INPUT, for a code or weight out of range, `counts` may hold some of them. */
static inline int hdfast_count(const hdfast_column *columns, size_t n_columns,
                               const double *weights, size_t n_rows, double *counts) {
    return hdfast_functions->count(columns, n_columns, weights, n_rows, counts);
}

/* Prepares independent Dirichlet rows of the given widths, whose shapes lie end to end in `alpha`
   and must be positive and finite. Neither array is kept. */
static inline int hdfast_sampler_new(const double *alpha, const size_t *widths, size_t n_rows,
                                     hdfast_sampler **sampler) {
    return hdfast_functions->sampler_new(alpha, widths, n_rows, sampler);
}

/* Writes draws first .. first + n_draws end to end, as logs if `log` is not 0. With the key
   hdfast.random_key(rng), one row's draws are those of Dirichlet(alpha).sample(rng=rng). */
static inline int hdfast_draw(const hdfast_sampler *sampler, uint64_t key, uint64_t first,
                              size_t n_draws, int log, double *out) {
    return hdfast_functions->draw(sampler, key, first, n_draws, log, out);
}

static inline void hdfast_sampler_free(hdfast_sampler *sampler) {
    hdfast_functions->sampler_free(sampler);
}

/* The sum of log Gamma(a + n) - log Gamma(a). NaN unless a and a + n are from 0 to 1e270,
   both excluded. */
static inline double hdfast_log_rising_sum(const double *a, const double *n, size_t count) {
    return hdfast_functions->log_rising_sum(a, n, count);
}
#endif

#endif
