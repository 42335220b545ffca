/* Counting larger or weighted tables: a histogram of the rows' indices. */

/* Neighbouring rows go to different copies of a table, so that a busy cell does not stall them. */
#define COPIES 4
#define COPIED_CELLS 2048

typedef struct {
    _Alignas(64) uint16_t short_index[BLOCK_ROWS];
    _Alignas(64) uint64_t long_index[BLOCK_ROWS];
    double sums[COPIES * COPIED_CELLS];
} index_workspace;

/* How many copies of a table are worth clearing and adding up for this many rows; maybe none. */
INLINE size_t copies_for(size_t cells, size_t rows) {
    if (cells <= COPIED_CELLS && COPIES * cells <= rows) return COPIES;
    return cells <= SHORT_INDEX_CELLS && cells <= 2 * rows;
}

#define DEFINE_HISTOGRAM(name, type, amount)                                                       \
    INLINE void name(const uint16_t *index, const double *weights, size_t n, size_t copies,        \
                     type *restrict bins) {                                                        \
        (void)weights;                                                                             \
        size_t i = 0;                                                                              \
        while (i + 8 <= n)                                                                         \
            UNROLL for (size_t k = 0; k < 8; k++, i++)                                             \
                bins[index[i] * copies + k % copies] += amount;                                    \
        for (; i < n; i++) bins[index[i] * copies] += amount;                                      \
    }                                                                                              \
    INLINE void name##_to_counts(const type *bins, size_t cells, size_t copies, double *counts) {  \
        for (size_t cell = 0; cell < cells; cell++) {                                              \
            type sum = bins[cell * copies];                                                        \
            for (size_t k = 1; k < copies; k++) sum += bins[cell * copies + k];                    \
            counts[cell] += sum;                                                                   \
        }                                                                                          \
    }

DEFINE_HISTOGRAM(add_tallies, int32_t, 1)
DEFINE_HISTOGRAM(add_weights, double, weights[i])

/* Adds n <= BLOCK_ROWS rows to one table: to its `tallies` if it has `copies` of them, and else to
   `counts`. `weights` starts at that row. */
static void count_by_indices(const hd_tables *tables, size_t table, const double *weights,
                             size_t row, size_t n, index_workspace *w, size_t copies,
                             int32_t *tallies, double *counts) {
    size_t cells = cells_of(tables, table);
    if (cells > SHORT_INDEX_CELLS) {
        locate_in_table(tables, table, row, n, w->short_index, w->long_index);
        for (size_t i = 0; i < n; i++) counts[w->long_index[i]] += weights ? weights[i] : 1;
        return;
    }
    const int64_t *axis = tables->axes + tables->starts[table];
    const uint16_t *index = w->short_index;
    make_short_index(tables->columns, &axis, tables->axes + tables->starts[table + 1], row, n,
                     w->short_index);
    if (copies == COPIES) add_tallies(index, NULL, n, COPIES, tallies);
    else if (copies) add_tallies(index, NULL, n, 1, tallies);
    else if (weights && copies_for(cells, n) == COPIES) {
        /* Summing a block on its own also keeps long sums of weights accurate. */
        memset(w->sums, 0, COPIES * cells * sizeof *w->sums);
        add_weights(index, weights, n, COPIES, w->sums);
        add_weights_to_counts(w->sums, cells, COPIES, counts);
    } else
        for (size_t i = 0; i < n; i++) counts[index[i]] += weights ? weights[i] : 1;
}
