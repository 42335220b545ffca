/* Counting larger or weighted tables: each row's cell by vector arithmetic, then a histogram. */

#define SHORT_INDEX_CELLS 65536
/* Neighbouring rows go to different copies of a table, so that a busy cell does not stall them. */
#define COPIES 4
#define COPIED_CELLS 2048

typedef struct {
    _Alignas(64) uint16_t short_index[BLOCK_ROWS];
    _Alignas(64) uint64_t long_index[BLOCK_ROWS];
    union {
        _Alignas(64) uint32_t tallies[SHORT_INDEX_CELLS];
        double sums[COPIES * COPIED_CELLS];
    };
} index_workspace;

/* index = index * states + code. The clamp keeps every index inside its table even if the codes,
   which belong to the caller, change after they were checked. */
#define DEFINE_APPEND_AXIS(type)                                                                   \
    INLINE void append_##type(const type *codes, size_t n, uint16_t states, bool first,            \
                              uint16_t *restrict index) {                                          \
        type last = (type)(states - 1);                                                            \
        for (size_t i = 0; i < n; i++) {                                                           \
            uint16_t code = codes[i] < last ? codes[i] : last;                                     \
            index[i] = first ? code : (uint16_t)((uint32_t)index[i] * states + code);              \
        }                                                                                          \
    }

DEFINE_APPEND_AXIS(uint8_t)
DEFINE_APPEND_AXIS(uint16_t)

/* Indexes rows by as many axes from *axis on as fit 16 bits. Returns their number of cells. */
static size_t make_short_index(const hd_column *columns, const int64_t **axis, const int64_t *end,
                               size_t row, size_t n, uint16_t *index) {
    size_t cells = 1;
    if (*axis == end) memset(index, 0, n * sizeof *index);
    for (; *axis < end && cells * columns[**axis].states <= SHORT_INDEX_CELLS; ++*axis) {
        hd_column column = columns[**axis];
        uint16_t states = (uint16_t)column.states;
        const uint8_t *bytes = (const uint8_t *)column.codes + row;
        if (column.bytes == 2)
            append_uint16_t((const uint16_t *)column.codes + row, n, states, cells == 1, index);
        else if (cells == 1) append_uint8_t(bytes, n, states, true, index);
        else append_uint8_t(bytes, n, states, false, index);
        cells *= states;
    }
    return cells;
}

static void make_long_index(const hd_column *columns, const int64_t *axis, const int64_t *end,
                            size_t row, size_t n, uint16_t *restrict short_index,
                            uint64_t *restrict index) {
    memset(index, 0, n * sizeof *index);
    while (axis < end) {
        uint64_t cells = make_short_index(columns, &axis, end, row, n, short_index);
        for (size_t i = 0; i < n; i++) index[i] = index[i] * cells + short_index[i];
    }
}

INLINE void locate_in_table(const hd_tables *t, size_t table, size_t row, size_t n,
                            uint16_t *short_index, uint64_t *index) {
    make_long_index(t->columns, t->axes + t->starts[table], t->axes + t->starts[table + 1], row, n,
                    short_index, index);
}

/* Sums a block on its own first, which also keeps long sums of weights accurate. */
#define DEFINE_HISTOGRAM(name, type, amount)                                                       \
    INLINE void name(const uint16_t *index, const double *weights, size_t n, size_t cells,         \
                     size_t copies, type *restrict bins, double *restrict counts) {                \
        (void)weights;                                                                             \
        memset(bins, 0, copies * cells * sizeof *bins);                                            \
        size_t i = 0;                                                                              \
        while (i + 8 <= n)                                                                         \
            UNROLL for (size_t k = 0; k < 8; k++, i++) bins[index[i] * copies + k % copies] += amount; \
        for (; i < n; i++) bins[index[i] * copies] += amount;                                      \
        for (size_t cell = 0; cell < cells; cell++) {                                              \
            type sum = bins[cell * copies];                                                        \
            for (size_t k = 1; k < copies; k++) sum += bins[cell * copies + k];                    \
            counts[cell] += sum;                                                                   \
        }                                                                                          \
    }

DEFINE_HISTOGRAM(tally_rows, uint32_t, 1)
DEFINE_HISTOGRAM(sum_weights, double, weights[i])

/* Adds n <= BLOCK_ROWS rows to one table. `weights` and `counts` start at that row and table. */
static void count_by_indices(const hd_tables *tables, size_t table, const double *weights,
                             size_t row, size_t n, index_workspace *w, double *counts) {
    size_t cells = (size_t)(tables->offsets[table + 1] - tables->offsets[table]);
    if (cells > SHORT_INDEX_CELLS) {
        locate_in_table(tables, table, row, n, w->short_index, w->long_index);
        for (size_t i = 0; i < n; i++) counts[w->long_index[i]] += weights ? weights[i] : 1;
        return;
    }
    const int64_t *axis = tables->axes + tables->starts[table];
    const uint16_t *index = w->short_index;
    make_short_index(tables->columns, &axis, tables->axes + tables->starts[table + 1], row, n,
                     w->short_index);
    bool copied = cells <= COPIED_CELLS && COPIES * cells <= n;
    if (copied && weights) sum_weights(index, weights, n, cells, COPIES, w->sums, counts);
    else if (copied) tally_rows(index, NULL, n, cells, COPIES, w->tallies, counts);
    else if (!weights && cells <= 2 * n) tally_rows(index, NULL, n, cells, 1, w->tallies, counts);
    else
        for (size_t i = 0; i < n; i++) counts[index[i]] += weights ? weights[i] : 1;
}
