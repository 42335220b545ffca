/* Rows from a network, one variable at a time for a block of rows.

   A state is the inverse of its row's distribution function at a 63-bit uniform. The top 16 bits
   nearly always decide it, so the rest are drawn only on a tie. There are three ways to the same
   result: a small table's bounds are compared in lanes; a larger one has a guide, which gives the
   state from fewer bits, if there are rows enough to repay it; and otherwise there is a search. */

#define SIMULATED_ROWS 2048
#define UNDECIDED UINT16_MAX
#define REST_BITS 47
/* A strip has the top bits of one bound for 8 rows of a table, and can be picked from in lanes. */
#define MOST_STRIPS 8
#define STRIP_OPERATIONS (VECTOR_BYTES == 64 ? 64 : 40)

typedef uint16_t top_bits __attribute__((may_alias)); /* A quarter of a random word. */

typedef struct {
    const double *values;
    uint64_t *bounds;       /* For each cell, the uniform from which later states begin. */
    const uint16_t *guide;  /* 2^guide_bits entries for each row, or else the strips. */
    size_t width, rows, strips;
    int guide_bits;
    bool on_demand; /* The table has more rows than are simulated, and `bounds` holds just one. */
} chooser;

/* Each cell is rounded by itself, and the largest takes what is left, so a 0 stays 0. */
static void set_bounds(const double *p, size_t width, uint64_t *bounds) {
    size_t largest = 0;
    double total = 0;
    for (size_t j = 0; j < width; j++) total += p[j], largest = p[j] > p[largest] ? j : largest;
    double scale = 0x1p63 / total;
    uint64_t sum = 0;
    for (size_t j = 0; j < width; j++) {
        double share = j == largest ? 0 : p[j] * scale + 0.5;
        bounds[j] = sum += (uint64_t)(int64_t)(share > 0 && share < 0x1.8p62 ? share : 0);
    }
    for (size_t j = largest; j < width; j++) bounds[j] += (1ULL << 63) - sum;
}

/* The number of bounds that u has reached; never the last. */
INLINE size_t state_at(const uint64_t *bounds, size_t width, uint64_t u) {
    size_t first = 0;
    for (size_t n = width; n > 1; n -= n / 2) first += bounds[first + n / 2 - 1] <= u ? n / 2 : 0;
    return first;
}

static void set_guide(const uint64_t *bounds, size_t width, int bits, uint16_t *guide) {
    size_t filled = 0;
    for (size_t state = 0; state < width; state++) {
        size_t end = smaller(bounds[state] >> (63 - bits), (size_t)1 << bits);
        for (; filled < end; filled++) guide[filled] = (uint16_t)state;
        if (filled == end && end < (size_t)1 << bits && bounds[state] << (bits + 1))
            guide[filled++] = UNDECIDED;
    }
}

static size_t strips_for(size_t rows, size_t width) {
    size_t strips = (rows + 7) / 8;
    bool quicker = strips <= MOST_STRIPS && (strips + 2) * (width - 1) <= STRIP_OPERATIONS;
    return CAN_PICK_BYTES && quicker ? strips : 0;
}

/* Enough that about 1% of rows are undecided, if the index fits 16 bits and the guide pays. */
static int guide_bits(size_t rows, size_t width, size_t n_simulated) {
    int bits = 0;
    while (bits < 15 && (size_t)1 << bits < 128 * width &&
           rows << (bits + 1) <= smaller(65536, n_simulated))
        bits++;
    return (size_t)1 << bits >= 2 * width ? bits : 0;
}

typedef struct {
    random_stream stream;
    uint64_t network, first_row, variable;
} row_address;

INLINE size_t search(row_address *at, const uint64_t *bounds, size_t width, uint16_t top,
                     size_t i) {
    uint64_t u = (uint64_t)top << REST_BITS;
    size_t state = state_at(bounds, width, u);
    if (bounds[state] >> REST_BITS != top) return state;
    seek(&at->stream, at->network, ROWS_OF_A_NETWORK, at->first_row + i);
    random_bits rest =
        philox(&at->stream, splat_bits(0), splat_bits(FOR_ROWS(at->variable, ROW_REST)));
    return state_at(bounds, width, u | rest.first[0] >> (64 - REST_BITS));
}

/* Searches for the states that are UNDECIDED. They are listed first, so that searches overlap. */
INLINE void settle_states(const chooser *c, const uint16_t *index, const top_bits *tops, size_t n,
                          row_address *at, uint16_t *states) {
    uint16_t open_rows[SIMULATED_ROWS];
    size_t n_open = 0;
    memset(states + n, 0, 64);
    for (size_t first = 0; first < n; first += 32) {
        uint64_t high = equal_bits((const uint8_t *)(states + first), UINT8_MAX);
        for (uint64_t open = high & high >> 1 & 0x5555555555555555; open; open &= open - 1)
            open_rows[n_open++] = (uint16_t)(first + (size_t)__builtin_ctzll(open) / 2);
    }
    for (size_t k = 0; k < n_open; k++) {
        size_t i = open_rows[k];
        states[i] = (uint16_t)search(at, c->bounds + index[i] * c->width, c->width, tops[i], i);
    }
}

INLINE void follow_guide(const chooser *c, const uint16_t *restrict index,
                         const top_bits *restrict tops, size_t n, uint16_t *restrict states) {
    _Alignas(64) uint16_t entry[SIMULATED_ROWS];
    uint16_t scale = (uint16_t)(1 << c->guide_bits);
    for (size_t i = 0; i < n; i++)
        entry[i] = (uint16_t)(index[i] * scale + (uint16_t)((uint32_t)tops[i] * scale >> 16));
    const uint16_t *guide = c->guide;
    UNROLL for (size_t i = 0; i < n; i++) {
        states[i] = guide[entry[i]];
        KEEP_SCALAR;
    }
}

/* Says whether any state is UNDECIDED. Reads and writes whole vectors. */
INLINE bool compare_strips(const chooser *c, size_t strips, const uint16_t *restrict index,
                           const top_bits *restrict tops, size_t n, uint16_t *restrict states) {
    u16v any_tie = {0};
    const uint16_t *end = c->guide + 8 * strips * (c->width - 1);
    for (size_t i = 0; i < n; i += VECTOR_BYTES / 2) {
        u16v top = (u16v)load_bits(tops + i), state = {0}, tie = {0}, picks[MOST_STRIPS];
        for (size_t s = 0; s < strips; s++) {
            u16v row = (u16v)load_bits(index + i) - (uint16_t)(8 * s);
            picks[s] = (row * 0x0202 + 0x0100) | (u16v)(row > 7);
        }
        for (const uint16_t *strip = c->guide; strip < end;) {
            u16v bound = {0};
            for (size_t s = 0; s < strips; s++, strip += 8)
                bound |= (u16v)pick_bytes(strip, (u64v)picks[s]);
            state -= (u16v)(top > bound), tie |= (u16v)(top == bound);
        }
        store_bits(states + i, (u64v)(state | tie)), any_tie |= tie;
    }
    uint64_t any = 0;
    for (size_t lane = 0; lane < LANES; lane++) any |= ((u64v)any_tie)[lane];
    return any;
}

/* One variable for n <= SIMULATED_ROWS rows, from `row` of the columns on. */
static void choose_states(const hd_tables *t, size_t table, const chooser *c, row_address *at,
                          size_t row, size_t n) {
    _Alignas(64) uint64_t room[WORDS_ROOM], long_index[SIMULATED_ROWS];
    _Alignas(64) uint16_t index[SIMULATED_ROWS], states[SIMULATED_ROWS + 32];
    const int64_t *axis = t->axes + t->starts[table], *own = t->axes + t->starts[table + 1] - 1;
    hd_column column = t->columns[*own];
    uint8_t *restrict codes = (uint8_t *)(uintptr_t)column.codes + row * column.bytes;
    for (size_t i = 0; i < n * column.bytes; i += 64) __builtin_prefetch(codes + i, 1);
    at->variable = (uint64_t)*own;
    seek(&at->stream, at->network, ROWS_OF_A_NETWORK, at->first_row / 4);
    size_t skipped = at->first_row % 4;
    const uint64_t *words =
        random_words(&at->stream, FOR_ROWS(at->variable, ROW_TOP), (skipped + n + 3) / 4, room);
    const top_bits *tops = (const top_bits *)words + skipped;
    if (c->strips || c->guide_bits) {
        bool open = true;
        make_short_index(t->columns, &axis, own, row, n, index);
        /* Constant numbers of strips keep the picks in registers. */
        if (!c->strips) follow_guide(c, index, tops, n, states);
        else if (c->strips == 1) open = compare_strips(c, 1, index, tops, n, states);
        else if (c->strips == 2) open = compare_strips(c, 2, index, tops, n, states);
        else open = compare_strips(c, c->strips, index, tops, n, states);
        if (open) settle_states(c, index, tops, n, at, states);
    } else {
        make_long_index(t->columns, axis, own, row, n, index, long_index);
        for (size_t i = 0; i < n; i++) {
            size_t first = long_index[i] * c->width;
            if (c->on_demand) set_bounds(c->values + first, c->width, c->bounds), first = 0;
            states[i] = (uint16_t)search(at, c->bounds + first, c->width, tops[i], i);
        }
    }
    if (column.bytes == 2) memcpy(codes, states, 2 * n);
    else
        for (size_t i = 0; i < n; i++) codes[i] = (uint8_t)states[i];
}

INLINE size_t guide_entries(const chooser *c) {
    return c->guide_bits ? c->rows << c->guide_bits : 8 * c->strips * (c->width - 1);
}

INLINE size_t bounded_cells(const chooser *c) { return (c->on_demand ? 1 : c->rows) * c->width; }

static void prepare_choosers(const hd_tables *t, const double *values, chooser *choosers,
                             uint64_t *bounds, uint16_t *guides) {
    for (size_t table = 0; table < t->n_columns; table++) {
        chooser *c = &choosers[table];
        c->values = values + t->offsets[table], c->bounds = bounds, c->guide = guides;
        for (size_t row = 0; !c->on_demand && row < c->rows; row++) {
            uint64_t *own = bounds + row * c->width;
            set_bounds(c->values + row * c->width, c->width, own);
            if (c->guide_bits)
                set_guide(own, c->width, c->guide_bits, guides + (row << c->guide_bits));
            for (size_t j = 0; c->strips && j + 1 < c->width; j++)
                guides[8 * c->strips * j + row] = (uint16_t)smaller(own[j] >> REST_BITS, 0xffff);
        }
        bounds += bounded_cells(c), guides += guide_entries(c);
    }
}

static hd_status simulate(const hd_model *model, const hd_row_job *job) {
    const hd_tables *t = &model->tables;
    size_t n_tables = t->n_columns, cells = (size_t)t->offsets[n_tables], entries = 1;
    size_t n_simulated = job->end_row - job->first_row, n_bounds = 1;
    chooser *choosers = malloc(n_tables * sizeof *choosers);
    for (size_t i = 0; choosers && i < n_tables; i++) {
        chooser *c = &choosers[i];
        c->width = t->columns[t->axes[t->starts[i + 1] - 1]].states;
        c->rows = cells_of(t, i) / c->width;
        c->on_demand = c->rows > n_simulated;
        c->strips = c->on_demand ? 0 : strips_for(c->rows, c->width);
        c->guide_bits = c->strips ? 0 : guide_bits(c->rows, c->width, n_simulated);
        entries += guide_entries(c), n_bounds += bounded_cells(c);
    }
    uint64_t *bounds = malloc(n_bounds * sizeof *bounds);
    uint16_t *guides = malloc(entries * sizeof *guides);
    bool ready = choosers && bounds && guides;
    row_address at;
    set_key(&at.stream, job->key);
    for (size_t network = job->first_network; ready && network < job->end_network; network++) {
        prepare_choosers(t, job->values + network * cells, choosers, bounds, guides);
        at.network = job->network_offset + network;
        for (size_t row = job->first_row; row < job->end_row; row += SIMULATED_ROWS) {
            at.first_row = job->row_offset + row;
            for (size_t i = 0; i < n_tables; i++) {
                size_t table = (size_t)model->table_of[model->order[i]];
                choose_states(t, table, &choosers[table], &at, network * job->n_rows + row,
                              smaller(SIMULATED_ROWS, job->end_row - row));
            }
        }
    }
    free(choosers), free(bounds), free(guides);
    return ready ? HD_OK : HD_NO_MEMORY;
}

static size_t state_of_uniform(const double *p, size_t width, uint64_t u, uint64_t *bounds) {
    set_bounds(p, width, bounds);
    return state_at(bounds, width, u);
}
