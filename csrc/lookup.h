/* For each row of data, the sum of its cells' values over many tables. */

#define LOOKUP_ROWS 2048
/* Tables are read this many at a time, so that a sum is loaded and stored once for them all. */
#define LOOKUP_TABLES 4

INLINE void add_cells(const double *const *tables, uint16_t (*index)[LOOKUP_ROWS], size_t n_tables,
                      size_t n, double *restrict sums) {
    for (size_t i = 0; i < n; i++) {
        double sum = tables[0][index[0][i]];
        UNROLL for (size_t k = 1; k < n_tables; k++) sum += tables[k][index[k][i]];
        sums[i] += sum;
        KEEP_SCALAR;
    }
}

/* Adds n_tables <= LOOKUP_TABLES short tables, from `first` on, to one block of sums. */
static void add_short_tables(const hd_tables *t, size_t first, size_t n_tables,
                             const hd_lookup *job, size_t row, size_t n) {
    _Alignas(64) uint16_t index[LOOKUP_TABLES][LOOKUP_ROWS];
    for (size_t k = 0; k < n_tables; k++) {
        const int64_t *axis = t->axes + t->starts[first + k];
        make_short_index(t->columns, &axis, t->axes + t->starts[first + k + 1], row, n, index[k]);
    }
    for (size_t v = 0; v < job->n_vectors; v++) {
        const double *tables[LOOKUP_TABLES];
        double *sums = job->sums + v * job->n_rows + row;
        for (size_t k = 0; k < n_tables; k++)
            tables[k] = job->values + v * job->cells + t->offsets[first + k];
        if (n_tables == LOOKUP_TABLES) add_cells(tables, index, LOOKUP_TABLES, n, sums);
        else if (n_tables == 3) add_cells(tables, index, 3, n, sums);
        else if (n_tables == 2) add_cells(tables, index, 2, n, sums);
        else add_cells(tables, index, 1, n, sums);
    }
}

static void add_long_table(const hd_tables *t, size_t table, const hd_lookup *job, size_t row,
                           size_t n) {
    _Alignas(64) uint16_t short_index[LOOKUP_ROWS];
    _Alignas(64) uint64_t index[LOOKUP_ROWS];
    locate_in_table(t, table, row, n, short_index, index);
    for (size_t v = 0; v < job->n_vectors; v++) {
        const double *values = job->values + v * job->cells + t->offsets[table];
        double *sums = job->sums + v * job->n_rows + row;
        for (size_t i = 0; i < n; i++) sums[i] += values[index[i]];
    }
}

static hd_status sum_cells(const hd_tables *t, size_t n_tables, const hd_lookup *job,
                           size_t first_row, size_t end_row) {
    size_t n_short = 0;
    while (n_short < n_tables && t->offsets[n_short + 1] - t->offsets[n_short] <= SHORT_INDEX_CELLS)
        n_short++;
    for (size_t row = first_row; row < end_row; row += LOOKUP_ROWS) {
        size_t n = smaller(LOOKUP_ROWS, end_row - row);
        for (size_t c = 0; c < t->n_columns; c++)
            if (!codes_are_states(t->columns[c], row, n)) return HD_BAD_CODE;
        for (size_t v = 0; v < job->n_vectors; v++)
            memset(job->sums + v * job->n_rows + row, 0, n * sizeof *job->sums);
        for (size_t table = 0; table < n_short; table += LOOKUP_TABLES)
            add_short_tables(t, table, smaller(LOOKUP_TABLES, n_short - table), job, row, n);
        for (size_t table = n_short; table < n_tables; table++)
            add_long_table(t, table, job, row, n);
    }
    return HD_OK;
}
