"""Scores of sets of variables, and the posterior over chordal graphs."""

import numpy as np

from hdfast._native.threads import run_tasks

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from hdfast._native.counting cimport Counter
from hdfast._native.kernels cimport (
    Watch,
    active,
    check,
    data_of,
    hd_kernels,
    hd_status,
    hd_tables,
    hd_watch,
)


cdef extern from "graphs/graphs.h" nogil:
    enum:
        HD_MOST_WORDS, HD_MOST_ENUMERATED

    ctypedef struct hd_scores:
        pass

    ctypedef struct hd_graph_prior:
        size_t n_variables, words, largest_clique
        const uint64_t *required
        const uint64_t *forbidden
        double edge_log_odds

    ctypedef struct hd_graph:
        uint64_t *neighbours
        double log_likelihood
        int64_t edges

    ctypedef struct hd_landmarks:
        size_t count
        const uint8_t *packed
        double *log_likelihoods
        double *cumulative_weights

    ctypedef struct hd_chain:
        hd_graph_prior prior
        hd_scores *scores
        hd_graph *levels
        hd_graph best
        hd_landmarks landmarks
        const double *powers
        size_t n_levels
        uint64_t random, sweeps, steps, work
        hd_watch *watch

    ctypedef struct hd_record:
        size_t sweeps, steps_each, thin, packed_bytes
        uint32_t *edge_counts
        uint8_t *packed
        double *log_likelihoods
        int64_t *edges

    hd_scores *hd_scores_new(
        const hd_kernels *, const hd_tables *, const double *, size_t, double, size_t
    )
    void hd_scores_free(hd_scores *)
    void hd_scores_forget(hd_scores *)
    double hd_score(hd_scores *, const uint64_t *)
    hd_status hd_scores_status(const hd_scores *)
    size_t hd_enumerate(const hd_graph_prior *, const double *, uint32_t, uint32_t *, double *)
    void hd_moral_parents(const uint8_t *, size_t, size_t, uint64_t *)
    hd_status hd_chain_walk(hd_chain *, size_t, double, uint64_t, uint64_t)
    hd_status hd_chain_sweep(hd_chain *, const hd_record *)
    hd_status hd_chain_polish(hd_chain *, uint64_t)
    hd_status hd_chain_try_cliques(hd_chain *, uint64_t)
    hd_status hd_chain_weigh(hd_chain *, uint64_t *)


cnp.import_array()

MOST_VARIABLES, MOST_ENUMERATED = 64 * HD_MOST_WORDS, HD_MOST_ENUMERATED
# Labelled chordal graphs on 0 to 8 vertices (OEIS A058862), which bound what a listing holds.
CHORDAL_GRAPHS = 1, 1, 2, 8, 61, 822, 18_154, 617_675, 30_888_596


@cython.final
cdef class Scores:
    """Of sets of the columns, whose codes must all be states. One thread at a time may use it."""

    cdef hd_scores *scores
    cdef tuple owners
    cdef size_t n_variables

    def __cinit__(self, Counter columns, weights, double ess, size_t cache_bytes):
        self.owners, self.n_variables = (columns, weights), columns.tables.n_columns
        if self.n_variables > MOST_VARIABLES:
            raise ValueError("too many columns reached a kernel")
        cdef const double *amounts = NULL
        if weights is not None:
            amounts = <double *> data_of(weights, cnp.NPY_DOUBLE, columns.rows)
        self.scores = hd_scores_new(
            active(), &columns.tables, amounts, columns.rows, ess, cache_bytes
        )
        if not self.scores:
            raise MemoryError("no memory for the cache of scores")

    def __dealloc__(self):
        hd_scores_free(self.scores)

    def forget(self):
        hd_scores_forget(self.scores)

    def score(self, members):
        cdef const uint64_t *bits = <uint64_t *> data_of(
            members, cnp.NPY_UINT64, (self.n_variables + 63) // 64
        )
        cdef double score
        with nogil:
            score = hd_score(self.scores, bits)
        check(hd_scores_status(self.scores))
        return score


cdef hd_graph_prior prior_of(prior) except *:
    cdef hd_graph_prior c
    c.n_variables, c.words = prior.required_sets.shape
    c.largest_clique, c.edge_log_odds = prior.largest_clique, prior.edge_log_odds
    c.required = <uint64_t *> data_of(prior.required_sets, cnp.NPY_UINT64, 0)
    size = prior.required_sets.size
    c.forbidden = <uint64_t *> data_of(prior.forbidden_sets, cnp.NPY_UINT64, size)
    return c


cdef tuple list_part(hd_graph_prior prior, scores, uint32_t part):
    cdef const double *of_sets = <double *> data_of(scores, cnp.NPY_DOUBLE, 1 << prior.n_variables)
    room = CHORDAL_GRAPHS[prior.n_variables]
    graphs, log_weights = np.empty(room, np.uint32), np.empty(room)
    cdef uint32_t *packed = <uint32_t *> data_of(graphs, cnp.NPY_UINT32, 0)
    cdef double *logs = <double *> data_of(log_weights, cnp.NPY_DOUBLE, 0)
    cdef size_t count
    with nogil:
        count = hd_enumerate(&prior, of_sets, part, packed, logs)
    return graphs[:count].copy(), log_weights[:count].copy()


def enumerate_graphs(prior, scores, workers):
    """Each allowed graph as one packed word, and its log prior plus log marginal likelihood."""
    cdef hd_graph_prior c = prior_of(prior)
    first = min(len(prior.required_sets), 4)
    parts = range(1 << first * (first - 1) // 2)
    listed = run_tasks(
        lambda part: list_part(c, scores, part), parts, workers if c.n_variables > 6 else 1
    )
    return tuple([np.concatenate(arrays) for arrays in zip(*listed)])


def moral_parents(packed, size_t n):
    """Bit sets with axes (graph, variable, word)."""
    cdef size_t i, count = len(packed), width = packed.shape[1], words = (n + 63) // 64
    if n > MOST_VARIABLES or 16 * width < n * (n - 1):
        raise ValueError("graphs of the wrong size reached a kernel")
    cdef const uint8_t *bits = <uint8_t *> data_of(packed, cnp.NPY_UINT8, 0)
    parents = np.empty((count, n, words), np.uint64)
    cdef uint64_t *sets = <uint64_t *> data_of(parents, cnp.NPY_UINT64, 0)
    with nogil:
        for i in range(count):
            hd_moral_parents(bits + i * width, n, words, sets + i * n * words)
    return parents


@cython.final
cdef class Chain:
    """An hd_chain whose levels all begin at the graph `start`. It must be weighed first."""

    cdef hd_chain chain
    cdef hd_watch alarm
    cdef tuple owners, landmarks
    cdef object graphs

    def __cinit__(self, prior, Scores scores, start, powers, seed):
        cdef hd_chain *c = &self.chain
        c.prior, c.scores, c.n_levels, c.random = prior_of(prior), scores.scores, len(powers), seed
        if c.prior.n_variables != scores.n_variables or scores.n_variables < 2:
            raise ValueError("a chain needs scores for its two or more variables")
        graphs = np.array([start] * (len(powers) + 3))  # With the best, and room to weigh.
        cdef size_t i, size = c.prior.n_variables * c.prior.words
        cdef uint64_t *sets = <uint64_t *> data_of(graphs, cnp.NPY_UINT64, len(graphs) * size)
        cdef bytearray levels = bytearray(c.n_levels * sizeof(hd_graph))
        c.levels, c.watch = <hd_graph *> <char *> levels, &self.alarm
        c.powers = <double *> data_of(powers, cnp.NPY_DOUBLE, 1)
        for i in range(c.n_levels):
            c.levels[i] = hd_graph(sets + i * size, 0, 0)
        c.best = hd_graph(sets + c.n_levels * size, 0, 0)
        self.owners, self.graphs = (prior, scores, levels, powers), graphs

    @property
    def steps(self):
        return self.chain.steps

    @property
    def work(self):
        return self.chain.work

    @property
    def best_log_posterior(self):
        cdef hd_graph best = self.chain.best
        return best.log_likelihood + best.edges * self.chain.prior.edge_log_odds

    @property
    def best(self):
        return self.graphs[-3].copy()

    @property
    def current(self):
        """The graph of level 0."""
        cdef uint64_t *first = <uint64_t *> data_of(self.graphs, cnp.NPY_UINT64, 0)
        return self.graphs[(self.chain.levels.neighbours - first) // self.graphs[0].size].copy()

    cdef void copy(self, hd_graph source, hd_graph *target) noexcept:
        if source.neighbours != target.neighbours:
            size = 8 * self.chain.prior.n_variables * self.chain.prior.words
            memcpy(target.neighbours, source.neighbours, size)
            target.log_likelihood, target.edges = source.log_likelihood, source.edges

    def copy_current_to(self, size_t level):
        if level >= self.chain.n_levels:
            raise IndexError(level)
        self.copy(self.chain.levels[0], self.chain.levels + level)

    def go_to_best(self):
        self.copy(self.chain.best, self.chain.levels)

    def set_landmarks(self, packed):
        """The chain must then be weighed."""
        cdef size_t n = self.chain.prior.n_variables, count = len(packed)
        numbers = np.empty(2 * count)
        cdef double *logs = <double *> data_of(numbers, cnp.NPY_DOUBLE, 0)
        bits = <uint8_t *> data_of(packed, cnp.NPY_UINT8, count * ((n * (n - 1) // 2 + 7) // 8))
        self.chain.landmarks = hd_landmarks(count, bits, logs, logs + count)
        self.landmarks = packed, numbers

    def weigh(self, Watch watch):
        cdef uint64_t *scratch = <uint64_t *> data_of(self.graphs[-2:], cnp.NPY_UINT64, 0)
        cdef hd_status status
        self.alarm = watch.alarm()
        with nogil:
            status = hd_chain_weigh(&self.chain, scratch)
        check(status)

    def walk(self, double power, uint64_t steps, uint64_t work, Watch watch):
        """On level 0."""
        cdef hd_status status
        self.alarm = watch.alarm()
        with nogil:
            status = hd_chain_walk(&self.chain, 0, power, steps, work)
        check(status)

    def sweep(self, kept, steps_each, thin, Watch watch):
        """How often each edge was there; and the packed graphs, log likelihoods and edges kept."""
        n = self.chain.prior.n_variables
        pairs = n * (n - 1) // 2
        counts, packed = np.zeros(pairs, np.uint32), np.zeros((kept, (pairs + 7) // 8), np.uint8)
        log_likelihoods, edges = np.empty(kept), np.empty(kept, np.int64)
        cdef hd_record record = hd_record(
            kept * thin,
            steps_each,
            thin,
            packed.shape[1],
            <uint32_t *> data_of(counts, cnp.NPY_UINT32, 0),
            <uint8_t *> data_of(packed, cnp.NPY_UINT8, 0),
            <double *> data_of(log_likelihoods, cnp.NPY_DOUBLE, 0),
            <int64_t *> data_of(edges, cnp.NPY_INT64, 0),
        )
        cdef hd_status status
        self.alarm = watch.alarm()
        with nogil:
            status = hd_chain_sweep(&self.chain, &record)
        check(status)
        return counts, packed, log_likelihoods, edges

    def polish(self, uint64_t work, uint64_t work_on_cliques, Watch watch):
        cdef hd_status status
        self.alarm = watch.alarm()
        with nogil:
            status = hd_chain_polish(&self.chain, work)
            if work_on_cliques:
                status = status or hd_chain_try_cliques(&self.chain, work_on_cliques)
                status = status or hd_chain_polish(&self.chain, work)
        check(status)
