/* Counting larger or weighted tables: each row's cell by vector arithmetic, then a histogram. */

#define SHORT_INDEX_CELLS 65536
/* Neighbouring rows go to different copies of a table, so that a busy cell does not stall them. */
#define COPIES 4
#define COPIED_CELLS 2048

typedef struct {
    _Alignas(64) uint16_t short_index[BLOCK_ROWS];
    _Alignas(64) uint64_t long_index[BLOCK_ROWS];
    double sums[COPIES * COPIED_CELLS];
} index_workspace;

INLINE size_t cells_of(const hd_tables *t, size_t table) {
    return (size_t)(t->offsets[table + 1] - t->offsets[table]);
}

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

/* The index over some one-byte columns with at most 256 cells. No product then overflows its byte,
   so two are multiplied at once. n is a whole number of vectors. */
static void append_bytes(const hd_column *columns, const int64_t *axis, const int64_t *end,
                         size_t row, size_t n, uint8_t *restrict index) {
    for (const int64_t *first = axis; axis < end; axis++) {
        const uint8_t *codes = (const uint8_t *)columns[*axis].codes + row;
        uint16_t states = (uint16_t)columns[*axis].states;
        u8v last = (uint8_t)(states - 1) + (u8v){0};
        _Pragma("GCC unroll 4") for (size_t i = 0; i < n; i += VECTOR_BYTES) {
            u16v code = (u16v)smaller_bytes((u8v)load_bits(codes + i), last);
            store_bits(index + i, (u64v)(axis == first ? code : (u16v)load_bits(index + i) * states + code));
        }
    }
}

/* Indexes rows by as many axes from *axis on as fit 16 bits. Returns their number of cells. */
static size_t make_short_index(const hd_column *columns, const int64_t **axis, const int64_t *end,
                               size_t row, size_t n, uint16_t *index) {
    _Alignas(64) uint8_t joined[BLOCK_ROWS];
    size_t cells = 1;
    if (*axis == end) memset(index, 0, n * sizeof *index);
    while (*axis < end && cells * columns[**axis].states <= SHORT_INDEX_CELLS) {
        const int64_t *first = (*axis)++;
        size_t states = columns[*first].states, most = smaller(256, SHORT_INDEX_CELLS / cells);
        const void *codes = (const char *)columns[*first].codes + row * columns[*first].bytes;
        while (n % VECTOR_BYTES == 0 && states < 256 && *axis < end &&
               states * columns[**axis].states <= most && columns[**axis].bytes == 1)
            states *= columns[*(*axis)++].states;
        if (*axis > first + 1) append_bytes(columns, first, *axis, row, n, joined), codes = joined;
        if (columns[*first].bytes == 2) append_uint16_t(codes, n, (uint16_t)states, cells == 1, index);
        else if (cells == 1) append_uint8_t(codes, n, (uint16_t)states, true, index);
        else append_uint8_t(codes, n, (uint16_t)states, false, index);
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
            UNROLL for (size_t k = 0; k < 8; k++, i++) bins[index[i] * copies + k % copies] += amount; \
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
