/* Improving the best graph that a chain has seen. */
#include "moves.h"

#define LARGEST_TRIED_CLIQUE 12

static attempt climb_of(hd_chain *c) {
    return (attempt){c, &c->best, 1, LEAST_GAIN + 1e-14 * fabs(c->scores->of_total), true};
}

/* Tries every move that starts from the pair. */
static bool improve(attempt a, size_t u, size_t v, uint64_t *steps) {
    size_t words = a.chain->prior.words, n = a.chain->prior.n_variables;
    ++*steps;
    if (u < v && try_toggle(a, u, v, words)) return true;
    if (!has(a.graph->neighbours + u * words, v)) return false;
    *steps += n;
    for (size_t to = 0; to < n; to++)
        if (to != u && try_rewire(a, u, v, to, words)) return true;
    return try_pivot(a, u, v, words);
}

hd_status hd_chain_polish(hd_chain *c, uint64_t work) {
    size_t n = c->prior.n_variables;
    uint64_t work_before = c->work;
    attempt a = climb_of(c);
    hd_status status = HD_OK;
    for (size_t i = 0, idle = 0; !status && idle < n * n && c->work - work_before < work; i++) {
        size_t u = i / n % n, v = i % n;
        uint64_t steps = 0;
        idle = u != v && improve(a, u, v, &steps) ? 0 : idle + 1;
        status = account(c, steps);
    }
    return status;
}

/* Adds the edges that the set lacks, in any order that keeps the graph chordal. */
static void try_clique(attempt a, const size_t *set, size_t size) {
    size_t words = a.chain->prior.words, added[LARGEST_TRIED_CLIQUE * LARGEST_TRIED_CLIQUE][2];
    size_t n_added = 0, lacking, before;
    uint64_t *graph = a.graph->neighbours, common[HD_MOST_WORDS];
    double gain = 0;
    do {
        before = n_added, lacking = 0;
        for (const size_t *v = set; v < set + size; v++)
            for (const size_t *u = set; u < v; u++) {
                if (has(graph + *u * words, *v)) continue;
                find_common(graph, *u, *v, common, words);
                if (is_fixed(&a.chain->prior, *u, *v, words) ||
                    !can_join(a, common, *u, *v, words)) {
                    lacking++;
                    continue;
                }
                gain += worth(a.chain->scores, common, *u, *v, words);
                toggle(graph, *u, *v, words);
                added[n_added][0] = *u, added[n_added++][1] = *v;
            }
    } while (lacking && n_added > before);
    if (accepts(a, gain, (int)n_added)) return;
    while (n_added--) toggle(graph, added[n_added][0], added[n_added][1], words);
}

/* The next set of this size, in lexicographic order. False after the last. */
static bool next_set(size_t *set, size_t size, size_t n) {
    size_t i = size;
    while (i && set[i - 1] == n - size + i - 1) i--;
    if (!i) return false;
    for (set[i - 1]++; i < size; i++) set[i] = set[i - 1] + 1;
    return true;
}

hd_status hd_chain_try_cliques(hd_chain *c, uint64_t work) {
    size_t n = c->prior.n_variables, set[LARGEST_TRIED_CLIQUE];
    uint64_t work_before = c->work;
    for (size_t size = 3; size <= c->prior.largest_clique && size <= LARGEST_TRIED_CLIQUE; size++) {
        for (size_t i = 0; i < size; i++) set[i] = i;
        do {
            try_clique(climb_of(c), set, size);
            c->work += size * size / 2;
            hd_status status = account(c, 1);
            if (status || c->work - work_before >= work) return status;
        } while (next_set(set, size, n));
    }
    return HD_OK;
}
