"""Numbering the distinct values of Arrow's text and binary arrays."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint16_t, uintptr_t
from libc.stdlib cimport free, malloc

from hdfast._native.kernels cimport data_of


cdef extern from "texts.h" nogil:
    ctypedef struct hd_text:
        size_t length
        const char *bytes

    ctypedef struct hd_vocabulary:
        size_t count
        hd_text *texts

    void hd_start_vocabulary(hd_vocabulary *)
    bint hd_encode_texts(hd_vocabulary *, const char *, const void *, bint, size_t, uint16_t *)


cnp.import_array()


def encode_texts(list chunks, bint wide):
    """Each value's number, and the distinct values as bytes; None if there are over 65,535.

    A null is encoded as whatever lies under it.
    """
    codes = np.empty(sum([len(chunk) for chunk in chunks]), np.uint16)
    cdef uint16_t *target = <uint16_t *> data_of(codes, cnp.NPY_UINT16, 0)
    cdef hd_vocabulary *vocabulary = <hd_vocabulary *> malloc(sizeof(hd_vocabulary))
    if not vocabulary:
        raise MemoryError("no memory to encode a column")
    cdef uintptr_t offsets, data
    cdef size_t i, n
    cdef bint fits
    try:
        hd_start_vocabulary(vocabulary)
        for chunk in filter(len, chunks):
            _, of_offsets, of_data = chunk.buffers()
            offsets, n = of_offsets.address + chunk.offset * (8 if wide else 4), len(chunk)
            data = of_data.address if of_data else offsets
            with nogil:
                fits = hd_encode_texts(vocabulary, <char *> data, <void *> offsets, wide, n, target)
            if not fits:
                return None
            target += n
        return codes, [
            vocabulary.texts[i].bytes[: vocabulary.texts[i].length] for i in range(vocabulary.count)
        ]
    finally:
        free(vocabulary)
