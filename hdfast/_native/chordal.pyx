# cython: boundscheck=False, wraparound=False
"""Maximum cardinality search in linear time (Tarjan and Yannakakis 1984).

Vertices are 0..n-1. A list of lists is two arrays: `starts`, and the `items` end to end.
"""

import numpy as np

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

ctypedef Py_ssize_t vertex


cdef vertex[::1] filled(vertex n, vertex value):
    cdef vertex[::1] values = np.empty(n, np.intp)
    values[:] = value
    return values


@cython.final
cdef class Lists:
    """A list of vertices for each vertex, filled once."""

    cdef vertex[::1] starts, ends, items

    def __cinit__(self, room):
        cdef vertex v, n = len(room)
        self.starts, self.ends = filled(n + 1, 0), filled(n, 0)
        for v in range(n):
            self.ends[v] = self.starts[v]
            self.starts[v + 1] = self.starts[v] + <vertex> room[v]
        self.items = np.empty(self.starts[n], np.intp)

    cdef Lists emptied(self):
        """New lists with as much room."""
        return Lists([self.starts[v + 1] - self.starts[v] for v in range(self.ends.shape[0])])

    cdef inline void append(self, vertex v, vertex item) noexcept:
        self.items[self.ends[v]] = item
        self.ends[v] += 1

    cdef inline vertex length(self, vertex v) noexcept:
        return self.ends[v] - self.starts[v]

    cdef tuple named(self, vertex v, tuple names, bint with_owner):
        cdef vertex i, n = self.length(v)
        cdef tuple out = PyTuple_New(n + with_owner)
        for i in range(n + with_owner):
            name = names[self.items[self.starts[v] + i] if i < n else v]
            Py_INCREF(name)
            PyTuple_SET_ITEM(out, i, name)
        return out

    def all_named(self, tuple names):
        """Each vertex's list, as a tuple of names."""
        return [self.named(v, names, False) for v in range(len(names))]


cdef Lists sorted_neighbours(Lists arrows):
    """Turns symmetric lists around, which sorts them, and drops repeats."""
    cdef Lists out = arrows.emptied()
    cdef vertex v, i, u
    for v in range(arrows.ends.shape[0]):
        for i in range(arrows.starts[v], arrows.ends[v]):
            u = arrows.items[i]
            if not out.length(u) or out.items[out.ends[u] - 1] != v:
                out.append(u, v)
    return out


def neighbours_from_adjacency(dict position, list adjacency):
    """From the names next to each vertex, in a symmetric graph."""
    cdef Lists arrows = Lists([len(near) for near in adjacency])
    cdef vertex v
    for v in range(len(adjacency)):
        for name in adjacency[v]:
            arrows.append(v, position[name])
    return sorted_neighbours(arrows)


def neighbours_from_cliques(dict position, list cliques):
    """From tuples of distinct names, each a complete set."""
    cdef vertex[::1] room = filled(len(position), 0)
    cdef vertex[::1] members = np.array([position[v] for c in cliques for v in c], np.intp)
    cdef vertex[::1] sizes = np.array([len(c) for c in cliques], np.intp)
    cdef vertex i, j, k, first = 0
    for k in range(sizes.shape[0]):
        for i in range(first, first + sizes[k]):
            room[members[i]] += sizes[k] - 1
        first += sizes[k]
    cdef Lists arrows = Lists(room)
    first = 0
    for k in range(sizes.shape[0]):
        for i in range(first, first + sizes[k]):
            for j in range(first, first + sizes[k]):
                if i != j:
                    arrows.append(members[i], members[j])
        first += sizes[k]
    return sorted_neighbours(arrows)


@cython.final
cdef class Search:
    """Visits `start`, which must be complete, and then always a vertex with most visited
    neighbours: of those, the one that has had them longest."""

    cdef readonly Lists parents
    cdef vertex[::1] visited

    def __cinit__(self, Lists graph, list start):
        cdef vertex n = graph.ends.shape[0], step, v, u, i, best = 0
        # Ring n + k links the unvisited vertices that have k visited neighbours.
        cdef vertex[::1] after = np.arange(2 * n + 1), before = np.arange(2 * n + 1)
        cdef vertex[::1] done = filled(n, 0)
        self.parents, self.visited = graph.emptied(), filled(n, 0)
        for v in range(n):
            link(after, before, v, n)
        for step in range(n):
            while after[n + best] == n + best:
                best -= 1
            v = start[step] if step < len(start) else after[n + best]
            unlink(after, before, v)
            self.visited[step], done[v] = v, 1
            for i in range(graph.starts[v], graph.ends[v]):
                u = graph.items[i]
                if not done[u]:
                    self.parents.append(u, v)
                    unlink(after, before, u)
                    link(after, before, u, n + self.parents.length(u))
            best += 1

    @property
    def order(self):
        return np.asarray(self.visited).tolist()

    def first_immorality(self):
        """The step at which parents are first not complete, or None if the graph is chordal."""
        cdef Lists p = self.parents
        cdef vertex n = self.visited.shape[0], step, v, last, i, j
        cdef vertex[::1] rank = filled(n, 0)
        for step in range(n):
            v = self.visited[step]
            rank[v] = step
            if not p.length(v):
                continue
            # The other parents must be parents of the last one. Both lists are in visiting order.
            last = p.items[p.ends[v] - 1]
            j = p.starts[last]
            for i in range(p.starts[v], p.ends[v] - 1):
                j = first_not_before(p.items, j, p.ends[last], rank, rank[p.items[i]])
                if j == p.ends[last] or p.items[j] != p.items[i]:
                    return step
        return None

    def cliques_and_separators(self, tuple names):
        """In perfect order. A clique lists its separator first."""
        cdef Lists p = self.parents
        cdef vertex n = self.visited.shape[0], step, v
        cdef list cliques = [], separators = []
        for step in range(n):
            v = self.visited[step]
            if len(separators) == len(cliques):
                separators.append(p.named(v, names, False))
            if step == n - 1 or p.length(self.visited[step + 1]) <= p.length(v):
                cliques.append(p.named(v, names, True))
        return tuple(cliques), tuple(separators)


cdef inline vertex first_not_before(
    vertex[::1] items, vertex low, vertex high, vertex[::1] rank, vertex wanted
) noexcept:
    cdef vertex middle
    if low < high and rank[items[low]] >= wanted:
        return low
    while low < high:
        middle = (low + high) >> 1
        if rank[items[middle]] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void link(vertex[::1] after, vertex[::1] before, vertex v, vertex ring) noexcept:
    before[v], after[v] = before[ring], ring
    after[before[ring]] = v
    before[ring] = v


cdef inline void unlink(vertex[::1] after, vertex[::1] before, vertex v) noexcept:
    after[before[v]] = after[v]
    before[after[v]] = before[v]
