/* For each row of data, the sum or the product of its cells' values over many tables. */

#define LOOKUP_ROWS 2048
/* Tables are read this many at a time, so that a result is loaded and stored once for them all. */
#define LOOKUP_TABLES 4
#define LINE_ROWS 64

INLINE double join(double a, double b, bool multiply) { return multiply ? a * b : a + b; }

/* Meanwhile, some columns are fetched for the next block. */
INLINE void join_cells(const double *const *tables, uint16_t (*index)[LOOKUP_ROWS], size_t n_tables,
                       size_t n, bool multiply, const hd_column *fetched, size_t n_fetched,
                       size_t next_row, double *restrict results) {
    for (size_t first = 0; first < n; first += LINE_ROWS) {
        for (const hd_column *c = fetched; c < fetched + n_fetched; c++)
            __builtin_prefetch((const char *)c->codes + (next_row + first) * c->bytes, 0, 2);
        _Pragma("GCC unroll 4") for (size_t i = first; i < smaller(first + LINE_ROWS, n); i++) {
            double result = tables[0][index[0][i]];
            UNROLL for (size_t k = 1; k < n_tables; k++)
                result = join(result, tables[k][index[k][i]], multiply);
            results[i] = join(results[i], result, multiply);
            KEEP_SCALAR;
        }
    }
}

/* Joins the short tables first .. first + n_tables to one block of results. */
INLINE void join_short_tables(const hd_tables *t, size_t first, size_t n_tables, bool multiply,
                              const hd_lookup *job, size_t row, size_t n) {
    _Alignas(64) uint16_t index[LOOKUP_TABLES][LOOKUP_ROWS];
    for (size_t k = 0; k < n_tables; k++) {
        const int64_t *axis = t->axes + t->starts[first + k];
        make_short_index(t->columns, &axis, t->axes + t->starts[first + k + 1], row, n, index[k]);
    }
    bool fetches = !job->first_table && row + 2 * n <= job->n_rows;
    size_t share = fetches ? t->n_columns : 0, column = first * share / job->end_table;
    size_t n_fetched = (first + n_tables) * share / job->end_table - column;
    for (size_t v = 0; v < job->n_vectors; v++, n_fetched = 0) {
        const double *tables[LOOKUP_TABLES];
        for (size_t k = 0; k < n_tables; k++)
            tables[k] = job->values + v * job->cells + t->offsets[first + k];
        join_cells(tables, index, n_tables, n, multiply, t->columns + column, n_fetched, row + n,
                   job->results + v * job->n_rows + row);
    }
}

INLINE void join_long_table(const hd_tables *t, size_t table, bool multiply, const hd_lookup *job,
                            size_t row, size_t n) {
    _Alignas(64) uint16_t short_index[LOOKUP_ROWS];
    _Alignas(64) uint64_t index[LOOKUP_ROWS];
    locate_in_table(t, table, row, n, short_index, index);
    for (size_t v = 0; v < job->n_vectors; v++) {
        const double *values = job->values + v * job->cells + t->offsets[table];
        double *results = job->results + v * job->n_rows + row;
        for (size_t i = 0; i < n; i++) results[i] = join(results[i], values[index[i]], multiply);
    }
}

INLINE void join_tables(const hd_tables *t, bool multiply, const hd_lookup *job, size_t row,
                        size_t n) {
    for (size_t v = 0; v < job->n_vectors; v++)
        for (size_t i = 0; i < n; i++) job->results[v * job->n_rows + row + i] = multiply;
    size_t table = job->first_table, end = table;
    while (end < job->end_table && cells_of(t, end) <= SHORT_INDEX_CELLS) end++;
    for (; table + LOOKUP_TABLES <= end; table += LOOKUP_TABLES)
        join_short_tables(t, table, LOOKUP_TABLES, multiply, job, row, n);
    if (table + 2 <= end) join_short_tables(t, table, 2, multiply, job, row, n), table += 2;
    if (table < end) join_short_tables(t, table++, 1, multiply, job, row, n);
    for (; table < job->end_table; table++) join_long_table(t, table, multiply, job, row, n);
}

static hd_status look_up(const hd_tables *t, const hd_lookup *job, size_t first_row,
                         size_t end_row) {
    for (size_t row = first_row; row < end_row; row += LOOKUP_ROWS) {
        size_t n = smaller(LOOKUP_ROWS, end_row - row);
        for (size_t c = 0; !job->first_table && c < t->n_columns; c++)
            if (!codes_are_states(t->columns[c], row, n)) return HD_BAD_CODE;
        if (job->multiply) join_tables(t, true, job, row, n);
        else join_tables(t, false, job, row, n);
    }
    return HD_OK;
}
