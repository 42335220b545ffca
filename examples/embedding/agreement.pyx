"""How often two raters agree: all three kernels in one call, without the GIL."""

cimport cython

cimport hdfast

import numpy as np

from hdfast import random_key

hdfast.import_hdfast()


@cython.boundscheck(False)
def agreement(const unsigned char[::1] first, const unsigned char[::1] second, size_t size, rng):
    """The log marginal likelihood of two binary columns, and draws of P(first == second)."""
    if len(first) != len(second):
        raise ValueError("the columns differ in length")
    cdef hdfast.column[2] columns
    columns[0], columns[1] = hdfast.column(&first[0], 2, 1), hdfast.column(&second[0], 2, 1)
    cdef size_t i, rows = len(first), cells = 4
    cdef double[4] prior = [0.25, 0.25, 0.25, 0.25], counts = [0, 0, 0, 0], alpha, draw
    cdef double score, ess = 1, total = rows
    cdef double[::1] agreements = np.empty(size)
    cdef unsigned long long key = random_key(rng)
    cdef hdfast.sampler *sampler = NULL
    cdef int status

    with nogil:
        status = hdfast.count(columns, 2, NULL, rows, counts)
        score = hdfast.log_rising_sum(prior, counts, cells) - hdfast.log_rising_sum(&ess, &total, 1)
        for i in range(cells):
            alpha[i] = prior[i] + counts[i]
        status = status or hdfast.sampler_new(alpha, &cells, 1, &sampler)
        for i in range(size):
            status = status or hdfast.draw(sampler, key, i, 1, False, draw)
            agreements[i] = draw[0] + draw[3]
        hdfast.sampler_free(sampler)
    if status == hdfast.NO_MEMORY:
        raise MemoryError
    if status == hdfast.BAD_INPUT:
        raise ValueError("every code must be 0 or 1")
    return score, np.asarray(agreements)
