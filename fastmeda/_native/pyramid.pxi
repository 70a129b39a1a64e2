# Descriptors grouped by tile, statistics pooled from tiles into cells, and block normalisation.
# Tiles are the finest regions that the pyramid's grids cut the image into.

cdef inline index band_of(float position, const float* cuts, index count) noexcept nogil:
    cdef index i, band = 0
    for i in range(count):
        band += position >= cuts[i]
    return band


cdef float* pixel_cuts(const double[::1] fractions, double side, Scratch scratch) except NULL:
    cdef float* cuts = <float*>scratch.take(fractions.shape[0], sizeof(float))
    cdef index i
    for i in range(fractions.shape[0]):
        cuts[i] = fractions[i] * side - 0.5
    return cuts


def group_by_tile(const float[:, ::1] xy, double width, double height, const double[::1] lefts, const double[::1] tops):
    """A counting sort: tile t holds the descriptors order[starts[t] : starts[t + 1]]. Borders are fractions."""
    cdef index i, count = xy.shape[0], across = lefts.shape[0] + 1, tiles = across * (tops.shape[0] + 1)
    require(xy.shape[1] == 2)
    order_array = np.empty(count, np.intp)
    # Tile t is counted at t + 2. After the running sum, t + 1 holds its start, and filling moves that to its end.
    starts_array = np.zeros(tiles + 2, np.intp)
    cdef index[::1] order = order_array, starts = starts_array
    cdef Scratch scratch = Scratch()
    cdef index* tile = <index*>scratch.take(count, sizeof(index))
    cdef const float* x_cuts = pixel_cuts(lefts, width, scratch)
    cdef const float* y_cuts = pixel_cuts(tops, height, scratch)
    with nogil:
        for i in range(count):
            tile[i] = band_of(xy[i, 1], y_cuts, tops.shape[0]) * across + band_of(xy[i, 0], x_cuts, across - 1)
            starts[tile[i] + 2] += 1
        for i in range(tiles):
            starts[i + 2] += starts[i + 1]
        for i in range(count):
            order[starts[tile[i] + 1]] = i
            starts[tile[i] + 1] += 1
    return order_array, starts_array[:tiles + 1]


def normalize_blocks(float[:, ::1] blocks, const float[::1] norms, bint signed_root):
    """In place: an optional signed square root, then block i gets the L2 norm norms[i]. Zeros stay."""
    cdef index i, j, start, width = blocks.shape[1]
    cdef vreal x, squares
    cdef double total
    cdef real* block
    require(norms.shape[0] == blocks.shape[0])
    with nogil:
        for i in range(blocks.shape[0]):
            block = <real*>&blocks[i, 0]
            total = 0
            for start in range(0, width, 1024):  # short sums in float32, and their total in float64
                squares = v_splat(0)
                for j from start <= j < min(start + 1024, width) by LANES:
                    x = v_load_some(block + j, width - j)
                    if signed_root:
                        x = v_with_sign(v_sqrt(v_abs(x)), x)
                        v_store_some(block + j, x, width - j)
                    squares = squares + x * x
                total += v_first(v_total(squares))
            if total > 0:
                scale(block, width, norms[i] / sqrt(total))


cdef inline void scale(real* values, index count, real factor) noexcept nogil:
    cdef index j
    for j in range(count):
        values[j] *= factor
