/* The functions behind hdfast/include/hdfast.h. Unlike the kernels, they check their input. */
#include <math.h>
#include <stdlib.h>

#define HDFAST_BUILDING
#include "../hdfast/include/hdfast.h"
#include "interface.h"

static int public_status(hd_status status) {
    return status == HD_OK          ? HDFAST_OK
           : status == HD_NO_MEMORY ? HDFAST_NO_MEMORY
                                    : HDFAST_BAD_INPUT;
}

static bool all_between(const double *values, size_t n, double least, double most) {
    size_t inside = 0;
    for (size_t i = 0; i < n; i++) inside += (values[i] >= least) & (values[i] <= most);
    return inside == n;
}

static int count(const hdfast_column *given, size_t n_columns, const double *weights, size_t n_rows,
                 double *counts) {
    int64_t starts[] = {0, (int64_t)n_columns}, offsets[] = {0, 1};
    if (!n_columns || (weights && !all_between(weights, n_rows, 0, 1e100))) return HDFAST_BAD_INPUT;
    for (const hdfast_column *c = given; c < given + n_columns; c++) {
        uint32_t most = c->bytes == 1 ? 256 : c->bytes == 2 ? 65535 : 0;
        if (!c->states || c->states > most ||
            __builtin_mul_overflow(offsets[1], c->states, &offsets[1]))
            return HDFAST_BAD_INPUT;
    }
    hd_column *columns = malloc(n_columns * sizeof *columns);
    int64_t *axes = malloc(n_columns * sizeof *axes);
    hd_status status = HD_NO_MEMORY;
    if (columns && axes) {
        for (size_t i = 0; i < n_columns; i++)
            columns[i] = (hd_column){given[i].codes, given[i].states, given[i].bytes},
            axes[i] = (int64_t)i;
        hd_tables table = {columns, n_columns, axes, starts, offsets};
        status = hd_active->count(&table, 0, 1, weights, 0, n_rows, counts);
    }
    free(columns), free(axes);
    return public_status(status);
}

static int sampler_new(const double *alpha, const size_t *widths, size_t n_rows,
                       hd_sampler **sampler) {
    size_t cells = 0;
    *sampler = NULL;
    for (size_t row = 0; row < n_rows; cells += widths[row++])
        if (!widths[row]) return HDFAST_BAD_INPUT;
    if (!cells || !all_between(alpha, cells, 0x1p-1074, 0x1.fffffffffffffp1023))
        return HDFAST_BAD_INPUT;
    hd_run *runs = malloc(n_rows * sizeof *runs);
    for (size_t row = 0; runs && row < n_rows; row++) runs[row] = (hd_run){1, (int64_t)widths[row]};
    if (runs) *sampler = hd_sampler_new(alpha, runs, n_rows, NULL);
    free(runs);
    return *sampler ? HDFAST_OK : HDFAST_NO_MEMORY;
}

static int draw(const hd_sampler *sampler, uint64_t key, uint64_t first, size_t n, int log,
                double *out) {
    if (!sampler) return HDFAST_BAD_INPUT;
    return public_status(
        hd_active->draw(sampler, key, first, n, 0, hd_sampler_blocks(sampler), log, out));
}

static double log_rising_sum(const double *a, const double *n, size_t n_cells) {
    if (!all_between(a, n_cells, 0x1p-1074, 1e270)) return NAN;
    hd_log_sum sum = hd_active->log_rising_sum(a, n, false, n_cells);
    return sum.diverges || !(sum.most < 1e270) || isnan(sum.total) ? NAN : sum.high;
}

const void *hd_public_api(void) {
    static const hdfast_api api = {HDFAST_API_VERSION, count, sampler_new, draw, hd_sampler_free,
                                   log_rising_sum};
    return &api;
}
