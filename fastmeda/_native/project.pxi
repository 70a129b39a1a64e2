# Row-wise maps of descriptors: the RootSIFT map and linear projection, a cache-sized block at a time.

cdef struct ProjectWork:
    real* block      # (ROW_BLOCK, padded_stride(width)), zero beyond the width
    real* projected  # (ROW_BLOCK, the table's stride)


cdef void take_root(real* row, index padded) noexcept nogil:
    """x -> sign(x) sqrt(|x| / sum |x|), in place. The padding is zero, and a zero row stays zero."""
    cdef vreal x, total = v_splat(0)
    cdef index j
    for j from 0 <= j < padded by LANES:
        total = total + v_abs(v_load(row + j))
    total = v_splat(1) / v_max(v_total(total), v_splat(1e-30))
    for j from 0 <= j < padded by LANES:
        x = v_load(row + j)
        v_store(row + j, v_with_sign(v_sqrt(v_abs(x) * total), x))


def root_descriptors(values):
    cdef Rows source = rows_of(values)
    cdef index i, padded = round_up(source.width, LANES)
    cdef Scratch scratch = Scratch()
    cdef real* zeros = scratch.zeros(padded)
    cdef real* row = scratch.zeros(padded)
    result = np.empty((source.count, source.width), REAL)
    cdef real[:, ::1] out = result
    with nogil:
        for i in range(source.count):
            load_row(&source, i, 0, source.width, zeros, 1, row)
            take_root(row, padded)
            memcpy(&out[i, 0], row, source.width * sizeof(real))
    return result


def project(values, const real[::1] mean, const real[:, ::1] axes, bint root, int threads):
    """(values - mean) axes^T, with the root map first if asked."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, n_axes = axes.shape[0], stride = padded_stride(width)
    cdef index first, count, i, j
    require(mean.shape[0] == width and axes.shape[1] == width)
    cdef Scratch scratch = Scratch()
    cdef real[::1] bias = np.zeros(n_axes, REAL)
    cdef const real* centre = &mean[0]
    if root:  # the map comes before the centring, which then moves into the bias
        centre = scratch.zeros(width)
        for j in range(width):
            for i in range(n_axes):
                bias[i] -= axes[i, j] * mean[j]
    cdef AffineTable table = AffineTable(axes, bias, 0)
    cdef index padded = table.stride
    cdef ProjectWork* works = <ProjectWork*>scratch.take(threads, sizeof(ProjectWork))
    for i in range(threads):
        works[i].block = scratch.zeros(ROW_BLOCK * stride)
        works[i].projected = scratch.reals(ROW_BLOCK * padded)
    cdef real* block
    cdef real* projected
    result = np.empty((source.count, n_axes), REAL)
    cdef real[:, ::1] out = result
    for first in prange(0, source.count, ROW_BLOCK, nogil=True, num_threads=threads):
        block = works[threadid()].block
        projected = works[threadid()].projected
        count = min(<index>ROW_BLOCK, source.count - first)
        for i in range(count):
            load_row(&source, first + i, 0, width, centre, 1, block + i * stride)
        if root:
            for i in range(count):
                take_root(block + i * stride, round_up(width, LANES))
        table.apply(block, stride, count, projected)
        for i in range(count):
            for j from 0 <= j < n_axes by LANES:  # a whole vector may spill into the block's next row
                v_store_some(&out[first + i, j], v_load(projected + i * padded + j), (count - i) * n_axes - j)
    return result
