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
        v_store(lanes, counts[e])
        for lane in range(VECTOR_BYTES // itemsize):
            above[e * above_stride + offset // itemsize + lane] += lanes[lane * itemsize]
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


def meda_counts(values, edges, const index[::1] order, const index[::1] starts):
    """Letter counts (tiles, k * n), or None if a value is not finite.

    `values` (m, k) and `edges` (n - 1, k) are both uint8 or both `real`. Without `order`, rows stay in place.
    """
    cdef Rows source = rows_of(values), cuts = rows_of(edges)
    cdef index width = source.width, itemsize = source.itemsize, n_edges = cuts.count, tiles = starts.shape[0] - 1
    require(cuts.width == width and cuts.itemsize == itemsize and n_edges > 0 and width > 0)
    require((itemsize == 1 or itemsize == sizeof(real)) and starts[tiles] <= source.count)
    require(source.count < 2 or source.stride == width * itemsize)
    cdef index padded = round_up(width, VECTOR_BYTES // itemsize), row_bytes = padded * itemsize
    # A whole vector is read past a row's end, so the last rows are read from a padded copy.
    cdef index safe = max(0, source.count - (padded - 1) // width), length = width * itemsize
    cdef Scratch scratch = Scratch()
    cdef char* tail = <char*>scratch.zeros(2 * padded + width)
    cdef char* packed = <char*>scratch.zeros(n_edges * padded)
    cdef int32_t* above = <int32_t*>scratch.bytes(n_edges * padded * sizeof(int32_t))
    cdef const char* rows[COUNT_BLOCK]
    cdef index tile, first, count, i, j, e, row, previous, block = COUNT_BLOCK
    cdef bint in_place = order is None
    cdef vreal poison = v_splat(0)
    result = np.empty((tiles, width * (n_edges + 1)), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        memcpy(tail, source.data + safe * length, (source.count - safe) * length)
        for e in range(n_edges):
            memcpy(packed + e * row_bytes, cuts.data + e * cuts.stride, length)
        for tile in range(tiles):
            memset(above, 0, n_edges * padded * sizeof(int32_t))
            first = starts[tile]
            while first < starts[tile + 1]:
                count = min(block, starts[tile + 1] - first)
                for i in range(count):
                    row = first + i if in_place else order[first + i]
                    rows[i] = source.data + row * source.stride if row < safe else tail + (row - safe) * length
                if itemsize == 1:
                    count_block(rows, count, packed, n_edges, padded, above, 1)
                else:
                    poison += count_block(rows, count, packed, n_edges, padded, above, sizeof(real))
                first += count
            for j in range(width):
                previous = starts[tile + 1] - starts[tile]
                for e in range(n_edges):
                    out[tile, j * (n_edges + 1) + e] = previous - above[e * padded + j]
                    previous = above[e * padded + j]
                out[tile, j * (n_edges + 1) + n_edges] = previous
    return result if v_first(v_total(poison)) == 0 else None
