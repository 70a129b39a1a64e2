# The mean and covariance of each pyramid cell. Each tile is read once, about a point near its own mean,
# so that nothing cancels; a cell's scatter is its tiles' scatters plus the scatter of their means.

cdef enum:
    MOMENT_BLOCK = 64
    ANCHOR_PROBES = 16  # rows whose mean is the point near a tile's mean


cdef struct MomentWork:
    # All are zero beyond the width.
    real* block   # (MOMENT_BLOCK, stride): descriptors less the anchor
    real* anchor  # (stride,)
    real* gaps    # (tiles, stride): tiles' means less their cell's, weighted


cdef inline void add_outer_products(
    const real* vectors, index count, index size, real weight, real keep, real* matrix,
) noexcept nogil:
    """The lower triangle of matrix = weight vectors^T vectors + keep matrix."""
    cdef index stride = padded_stride(size)
    cdef Product p = Product(
        a=vectors, a_stride=1, a_step=stride, b=vectors, b_stride=stride, start=matrix, start_stride=stride,
        out=matrix, out_stride=stride, rows=size, columns=size, depth=count, alpha=weight, beta=keep, lower=True,
    )
    if keep == 0:  # 0 times unset memory could be NaN
        p.start = vectors
        p.start_stride = 0
    multiply(p)


cdef void add_rows(const real* block, index count, index size, real weight, real* total) noexcept nogil:
    cdef index i, j, stride = padded_stride(size)
    cdef vreal column
    for j from 0 <= j < size by LANES:
        column = v_splat(0)
        for i in range(count):
            column = column + v_load(block + i * stride + j)
        v_store(total + j, v_load(total + j) + column * v_splat(weight))


cdef void tile_moments(
    const Rows* source, const index* order, index first, index count, const real* centre, real gain,
    const MomentWork* work,
    real* mean,     # OUT (stride,), zero on entry
    real* scatter,  # OUT (size, stride), lower triangle
) noexcept nogil:
    cdef index width = source.width, stride = padded_stride(width), i, j, done, rows
    cdef index probes = min(count, <index>ANCHOR_PROBES)
    cdef real* block = work.block
    cdef real* anchor = work.anchor
    # Probing about a real descriptor makes the anchor exact when all of them are alike.
    memset(anchor, 0, stride * sizeof(real))
    load_row(source, row_at(order, first), 0, width, anchor, 1, block)
    memcpy(anchor, block, width * sizeof(real))
    for i in range(probes):
        load_row(source, row_at(order, first + i * count // probes), 0, width, anchor, 1, block + i * stride)
    add_rows(block, probes, width, 1.0 / probes, anchor)
    for done from 0 <= done < count by MOMENT_BLOCK:
        rows = min(<index>MOMENT_BLOCK, count - done)
        for i in range(rows):
            load_row(source, row_at(order, first + done + i), 0, width, anchor, gain, block + i * stride)
        add_rows(block, rows, width, 1.0 / count, mean)
        add_outer_products(block, rows, width, 1, done > 0, scatter)
    add_outer_products(mean, 1, width, -count, 1, scatter)
    for j in range(width):
        mean[j] += (anchor[j] - centre[j]) * gain


cdef void cell_moments(
    const uint8_t* member, const index* starts, index tiles, index width,
    const real* tile_means, const real* scatters, real factor,
    real* gaps,        # scratch (tiles, stride), zero beyond the width
    real* mean,        # OUT (width,), zero on entry
    real* covariance,  # OUT (width, stride), lower triangle, times `factor`
) noexcept nogil:
    cdef index stride = padded_stride(width), count = 0, used = 0, t, i, j, n
    cdef const real* scatter
    for t in range(tiles):
        count += member[t] * (starts[t + 1] - starts[t])
    for t in range(tiles):
        n = member[t] * (starts[t + 1] - starts[t])
        if n > 0:
            for j in range(width):
                mean[j] += <real>(<double>n / count) * tile_means[t * stride + j]
    for t in range(tiles):
        n = member[t] * (starts[t + 1] - starts[t])
        if n > 0:
            for j in range(width):
                gaps[used * stride + j] = <real>sqrt(n) * (tile_means[t * stride + j] - mean[j])
            used += 1
    factor /= max(count - 1, 1)
    add_outer_products(gaps, used, width, factor, 0, covariance)
    for t in range(tiles):
        if member[t] and starts[t + 1] > starts[t]:
            scatter = scatters + t * width * stride
            for i in range(width):
                for j from i * stride <= j < i * stride + i + 1 by LANES:
                    v_store(covariance + j, v_load(covariance + j) + v_splat(factor) * v_load(scatter + j))


def cell_gaussians(
    values, const real[::1] centre, double gain, double factor,
    const index[::1] order, const index[::1] starts, const uint8_t[:, ::1] members, int threads,
):
    """Means (cells, k) of (x - centre) gain, and `factor` times their covariances (cells, k, k).

    Only the lower triangles are set. An empty cell has mean 0, and under two descriptors the covariance is 0.
    """
    cdef Rows source = rows_of(values)
    cdef index width = source.width, stride = padded_stride(width), tiles = starts.shape[0] - 1
    cdef index cells = members.shape[0], t
    require(centre.shape[0] == width and members.shape[1] == tiles and tiles > 0)
    cdef Scratch scratch = Scratch()
    cdef real* tile_means = scratch.zeros(tiles * stride)
    cdef real* scatters = scratch.reals(tiles * width * stride)  # a lower triangle for each tile
    cdef MomentWork* works = <MomentWork*>scratch.take(threads, sizeof(MomentWork))
    for t in range(threads):
        works[t].block = scratch.zeros(MOMENT_BLOCK * stride)
        works[t].anchor = scratch.zeros(stride)
        works[t].gaps = scratch.zeros(tiles * stride)
    cdef const index* rows = order_of(order)
    means_array = np.zeros((cells, width), REAL)
    covariances_array = temporary_array((cells, width, stride))
    cdef real[:, ::1] means = means_array
    cdef real[:, :, ::1] covariances = covariances_array
    for t in prange(tiles, nogil=True, num_threads=threads, schedule="dynamic"):
        if starts[t + 1] > starts[t]:
            tile_moments(
                &source, rows, starts[t], starts[t + 1] - starts[t], &centre[0], gain,
                works + threadid(), tile_means + t * stride, scatters + t * width * stride,
            )
    for t in prange(cells, nogil=True, num_threads=threads, schedule="dynamic"):
        cell_moments(
            &members[t, 0], &starts[0], tiles, width, tile_means, scatters, factor,
            works[threadid()].gaps, &means[t, 0], &covariances[t, 0, 0],
        )
    return means_array, covariances_array[:, :, :width]
