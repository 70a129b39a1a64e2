# MEDA histograms without a scatter: count x > edge for a vector of dimensions at once, in registers.
# The count of a letter is the difference between the counts above its two edges.

cdef enum:
    COUNT_BLOCK = 255  # rows between flushes: the most that a byte counts
    LARGE_GROUP = 9    # edges whose values and counts stay in registers; ten letters have nine
    SMALL_GROUP = 4


cdef struct Counting:
    Rows source
    index n_edges, padded  # padded: the width in whole vectors
    const char* edges      # (n_edges, padded) of the source's type, repeated across the spare lanes
    index safe             # a vector is read past a row's end, so rows from here on are read from `tail`
    const char* tail       # a copy of those rows, and then `padded` zeros
    int32_t* above         # scratch (n_edges, padded)


cdef inline void count_bytes_above(
    const char** rows, index count, index column,  # IN  pointers to rows, and where the vector starts in them
    const uint8_t* edges,                          # IN  (group, padded)
    int32_t* above,                                # IN OUT (group, padded)
    index padded, int group,
) noexcept nogil:
    """Count one vector of dimensions against `group` edges."""
    cdef vbytes counts[LARGE_GROUP]
    cdef vbytes edge[LARGE_GROUP]
    cdef vbytes x
    cdef uint8_t lanes[MOST_VECTOR_BYTES]
    cdef index i, lane
    cdef int e
    for e in range(group):
        counts[e] = b_zeros()
        edge[e] = b_load(edges + e * padded + column)
    for i in range(count):
        x = b_load(<const uint8_t*>rows[i] + column)
        for e in range(group):
            counts[e] = b_count_above(counts[e], x, edge[e])
    for e in range(group):
        b_store(lanes, counts[e])
        for lane in range(VECTOR_BYTES):
            above[e * padded + column + lane] += lanes[lane]


cdef inline void count_reals_above(
    const char** rows, index count, index column, const real* edges, int32_t* above, index padded, int group,
) noexcept nogil:
    """The same for rows of `real`."""
    cdef vint counts[LARGE_GROUP]
    cdef vreal edge[LARGE_GROUP]
    cdef vreal x
    cdef int32_t* totals
    cdef index i
    cdef int e
    for e in range(group):
        counts[e] = i_zeros()
        edge[e] = v_load(edges + e * padded + column)
    for i in range(count):
        x = v_load(<const real*>rows[i] + column)
        prefetch(rows[i] + column * sizeof(real) + 2 * CACHE_LINE)
        for e in range(group):
            counts[e] = i_count_above(counts[e], x, edge[e])
    for e in range(group):
        totals = above + e * padded + column
        i_store(totals, i_add(i_load(totals), counts[e]))


cdef inline index count_group(
    const Counting* c, const char** rows, index count, index column, index first_edge, int group, index itemsize,
) noexcept nogil:
    """Returns the next edge."""
    cdef index start = first_edge * c.padded
    if itemsize == 1:
        count_bytes_above(rows, count, column, <const uint8_t*>c.edges + start, c.above + start, c.padded, group)
    else:
        count_reals_above(rows, count, column, <const real*>c.edges + start, c.above + start, c.padded, group)
    return first_edge + group


cdef inline void count_block(const Counting* c, const char** rows, index count, index itemsize) noexcept nogil:
    cdef index e, column
    for column from 0 <= column < c.padded by VECTOR_BYTES // itemsize:
        e = 0
        while e < c.n_edges:
            if c.n_edges - e >= LARGE_GROUP:
                e = count_group(c, rows, count, column, e, LARGE_GROUP, itemsize)
            elif c.n_edges - e >= SMALL_GROUP:
                e = count_group(c, rows, count, column, e, SMALL_GROUP, itemsize)
            else:
                e = count_group(c, rows, count, column, e, 1, itemsize)


cdef void add_counts(
    const Counting* c, const index* order, index first, index last,
    index fold,       # successive rows that share one vector
    int32_t* totals,  # IN OUT (n_edges, width)
) noexcept nogil:
    """Count the values above each edge."""
    cdef const char* rows[COUNT_BLOCK]
    cdef index width = c.source.width, length = width * c.source.itemsize, count, row, i, e, j
    memset(c.above, 0, c.n_edges * c.padded * sizeof(int32_t))
    while first < last:
        count = min(<index>COUNT_BLOCK, (last - first) // fold)
        for i in range(count):
            row = order[first + i] if order else first + i * fold
            rows[i] = c.source.data + row * length if row < c.safe else c.tail + (row - c.safe) * length
        if c.source.itemsize == 1:
            count_block(c, rows, count, 1)
        else:
            count_block(c, rows, count, sizeof(real))
        first += count * fold
    for e in range(c.n_edges):
        for i in range(fold):
            for j in range(width):
                totals[e * width + j] += c.above[e * c.padded + i * width + j]


def meda_counts(values, edges, const index[::1] order, const index[::1] starts):
    """Letter counts (tiles, k * n). NaN is above no edge, so it counts as the first letter.

    `values` (m, k) and `edges` (n - 1, k) are both uint8 or both `real`. Without `order`, rows stay in place.
    """
    cdef Rows source = rows_of(values), cuts = rows_of(edges)
    cdef index width = source.width, itemsize = source.itemsize, n_edges = cuts.count, tiles = starts.shape[0] - 1
    require(cuts.width == width and cuts.itemsize == itemsize and n_edges > 0 and width > 0)
    require((itemsize == 1 or itemsize == sizeof(real)) and starts[tiles] <= source.count)
    require(source.count < 2 or source.stride == width * itemsize)
    cdef index padded = round_up(width, VECTOR_BYTES // itemsize), length = width * itemsize
    cdef index safe = max(0, source.count - (padded - 1) // width)
    cdef const index* rows = order_of(order)
    cdef index fold = 1 if rows else padded // width
    cdef Scratch scratch = Scratch()
    cdef char* tail = <char*>scratch.take_zeros((source.count - safe) * width + padded, itemsize)
    cdef char* packed = <char*>scratch.take_zeros(n_edges * padded, itemsize)
    cdef int32_t* above = <int32_t*>scratch.take(n_edges * padded, sizeof(int32_t))
    cdef int32_t* totals = <int32_t*>scratch.take(n_edges * width, sizeof(int32_t))  # of one tile
    cdef Counting counting = Counting(source, n_edges, padded, packed, safe, tail, above)
    cdef index tile, middle, i, j, e, previous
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
            add_counts(&counting, rows, starts[tile], middle, fold, totals)
            if middle < starts[tile + 1]:
                add_counts(&counting, rows, middle, starts[tile + 1], 1, totals)
            for j in range(width):
                previous = starts[tile + 1] - starts[tile]
                for e in range(n_edges):
                    out[tile, j * (n_edges + 1) + e] = previous - totals[e * width + j]
                    previous = totals[e * width + j]
                out[tile, j * (n_edges + 1) + n_edges] = previous
    return result
