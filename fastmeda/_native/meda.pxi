# MEDA histograms without a scatter: count x > edge for a vector of dimensions at once, in registers.
# The count of a letter is the difference between the counts above its two edges.

cdef enum:
    COUNT_BLOCK = 255  # rows between flushes: the most that a byte counts


cdef inline vreal count_above(
    const char** rows, index count, index offset,  # IN  pointers to rows, and a byte offset in them
    const char* edges, index edge_stride,          # IN  (group, stride in bytes)
    int32_t* above, index above_stride,            # IN OUT (group, stride)
    int group, index itemsize,
) noexcept nogil:
    """Count one vector of dimensions against `group` edges. Returns NaN lanes for values not finite."""
    cdef vreal counts[9]
    cdef vreal edge[9]
    cdef vreal x, poison = v_splat(0)
    cdef uint8_t lanes[64]
    cdef int32_t* totals
    cdef index i, lane
    cdef int e
    for e in range(group):
        counts[e], edge[e] = v_splat(0), v_load(edges + e * edge_stride + offset)
    for i in range(count):
        x = v_load(rows[i] + offset)
        if itemsize > 1:
            prefetch(rows[i] + offset + 128)
            poison = poison + x * v_splat(0)
        for e in range(group):
            if itemsize == 1:
                counts[e] = v_count_bytes_above(counts[e], x, edge[e])
            else:
                counts[e] = v_count_above(counts[e], x, edge[e])
    for e in range(group):
        totals = above + e * above_stride + offset // itemsize
        if itemsize == 4:
            v_store(totals, v_add_bits(v_load(totals), counts[e]))
        else:
            v_store(lanes, counts[e])
            for lane in range(VECTOR_BYTES // itemsize):
                totals[lane] += lanes[lane * itemsize]
    return poison


cdef inline vreal count_block(
    const char** rows, index count, const char* edges, index n_edges, index padded, int32_t* above, index itemsize,
) noexcept nogil:
    cdef vreal poison = v_splat(0)
    cdef index e, offset, row_bytes = padded * itemsize
    cdef const char* edge
    for offset from 0 <= offset < row_bytes by VECTOR_BYTES:
        e = 0
        while e < n_edges:
            edge = edges + e * row_bytes
            if n_edges - e >= 9:
                poison += count_above(rows, count, offset, edge, row_bytes, above + e * padded, padded, 9, itemsize)
                e += 9
            elif n_edges - e >= 4:
                poison += count_above(rows, count, offset, edge, row_bytes, above + e * padded, padded, 4, itemsize)
                e += 4
            else:
                poison += count_above(rows, count, offset, edge, row_bytes, above + e * padded, padded, 1, itemsize)
                e += 1
    return poison


cdef struct Counting:
    Rows source
    index n_edges, padded  # padded: the width in whole vectors
    const char* edges      # (n_edges, padded), repeated across the spare lanes
    index safe             # a vector is read past a row's end, so rows from here on are read from `tail`
    const char* tail
    int32_t* above         # scratch (n_edges, padded)


cdef bint add_counts(
    const Counting* c, const index* order, index first, index last,
    index fold,       # successive rows that share one vector
    int32_t* totals,  # IN OUT (n_edges, width)
) noexcept nogil:
    """Count the values above each edge. Returns whether all were finite."""
    cdef const char* rows[COUNT_BLOCK]
    cdef index width = c.source.width, length = width * c.source.itemsize, count, row, i, e, j
    cdef vreal poison = v_splat(0)
    memset(c.above, 0, c.n_edges * c.padded * sizeof(int32_t))
    while first < last:
        count = min(<index>COUNT_BLOCK, (last - first) // fold)
        for i in range(count):
            row = order[first + i] if order else first + i * fold
            rows[i] = c.source.data + row * length if row < c.safe else c.tail + (row - c.safe) * length
        if c.source.itemsize == 1:
            count_block(rows, count, c.edges, c.n_edges, c.padded, c.above, 1)
        else:
            poison += count_block(rows, count, c.edges, c.n_edges, c.padded, c.above, sizeof(real))
        first += count * fold
    for e in range(c.n_edges):
        for i in range(fold):
            for j in range(width):
                totals[e * width + j] += c.above[e * c.padded + i * width + j]
    return v_first(v_total(poison)) == 0


def meda_counts(values, edges, const index[::1] order, const index[::1] starts):
    """Letter counts (tiles, k * n), or None if a value is not finite.

    `values` (m, k) and `edges` (n - 1, k) are both uint8 or both `real`. Without `order`, rows stay in place.
    """
    cdef Rows source = rows_of(values), cuts = rows_of(edges)
    cdef index width = source.width, itemsize = source.itemsize, n_edges = cuts.count, tiles = starts.shape[0] - 1
    require(cuts.width == width and cuts.itemsize == itemsize and n_edges > 0 and width > 0)
    require((itemsize == 1 or itemsize == sizeof(real)) and starts[tiles] <= source.count)
    require(source.count < 2 or source.stride == width * itemsize)
    cdef index padded = round_up(width, VECTOR_BYTES // itemsize), length = width * itemsize
    cdef index safe = max(0, source.count - (padded - 1) // width), fold = padded // width
    cdef Scratch scratch = Scratch()
    cdef char* tail = <char*>scratch.zeros(2 * padded + width)
    cdef char* packed = <char*>scratch.zeros(n_edges * padded)
    cdef int32_t* totals = <int32_t*>scratch.bytes(n_edges * (width + padded) * sizeof(int32_t))
    cdef Counting counting = Counting(source, n_edges, padded, packed, safe, tail, totals + n_edges * width)
    cdef const index* rows = NULL
    if order is not None:
        rows, fold = &order[0], 1
    cdef index tile, middle, i, j, e, previous
    cdef bint finite = True
    result = np.empty((tiles, width * (n_edges + 1)), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        memcpy(tail, source.data + safe * length, (source.count - safe) * length)
        for e in range(n_edges):
            for i in range(fold):
                memcpy(packed + e * padded * itemsize + i * length, cuts.data + e * cuts.stride, length)
        for tile in range(tiles):
            memset(totals, 0, n_edges * width * sizeof(int32_t))
            middle = starts[tile + 1] - (starts[tile + 1] - starts[tile]) % fold
            finite &= add_counts(&counting, rows, starts[tile], middle, fold, totals)
            if middle < starts[tile + 1]:
                finite &= add_counts(&counting, rows, middle, starts[tile + 1], 1, totals)
            for j in range(width):
                previous = starts[tile + 1] - starts[tile]
                for e in range(n_edges):
                    out[tile, j * (n_edges + 1) + e] = previous - totals[e * width + j]
                    previous = totals[e * width + j]
                out[tile, j * (n_edges + 1) + n_edges] = previous
    return result if finite else None
