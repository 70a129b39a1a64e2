# The mean and covariance of each pyramid cell. Each tile is read once, about a point near its own mean,
# so that nothing cancels; a cell's scatter is its tiles' scatters plus the scatter of their means.

cdef enum:
    MOMENT_BLOCK = 64


cdef inline void add_outer_products(
    const real* vectors, index count, index size, real weight, real keep, real* matrix,
) noexcept nogil:
    """The lower triangle of matrix = weight vectors^T vectors + keep matrix."""
    cdef index stride = padded_stride(size)
    cdef const real* start = <const real*>matrix if keep else vectors  # 0 times unset memory could be NaN
    multiply(Product(
        vectors, 1, stride, vectors, stride, start, stride if keep else 0, matrix, stride,
        size, size, count, weight, keep, True,
    ))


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
    real* block,    # scratch (MOMENT_BLOCK + 1, stride), zero beyond the width
    real* mean,     # OUT (stride,), zero on entry
    real* scatter,  # OUT (size, stride), lower triangle
) noexcept nogil:
    cdef index width = source.width, stride = padded_stride(width), probes = min(count, 16), i, j, done, rows
    cdef real* anchor = block + MOMENT_BLOCK * stride
    cdef index row = order[first] if order else first
    # Probing about a real descriptor makes the anchor exact when all of them are alike.
    memset(anchor, 0, stride * sizeof(real))
    load_row(source, row, 0, width, anchor, 1, block)
    memcpy(anchor, block, width * sizeof(real))
    for i in range(probes):
        row = first + i * count // probes
        load_row(source, order[row] if order else row, 0, width, anchor, 1, block + i * stride)
    add_rows(block, probes, width, 1.0 / probes, anchor)
    for done from 0 <= done < count by MOMENT_BLOCK:
        rows = min(<index>MOMENT_BLOCK, count - done)
        for i in range(rows):
            row = first + done + i
            load_row(source, order[row] if order else row, 0, width, anchor, gain, block + i * stride)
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
        for j in range(width if n else 0):
            mean[j] += <real>(<double>n / count) * tile_means[t * stride + j]
    for t in range(tiles):
        n = member[t] * (starts[t + 1] - starts[t])
        for j in range(width if n else 0):
            gaps[used * stride + j] = <real>sqrt(n) * (tile_means[t * stride + j] - mean[j])
        used += n > 0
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
    cdef index cells = members.shape[0], share = max(MOMENT_BLOCK + 1, tiles) * stride, t
    require(centre.shape[0] == width and members.shape[1] == tiles)
    cdef Scratch scratch = Scratch()
    cdef real* blocks = scratch.zeros(threads * share)
    cdef real* tile_means = scratch.zeros(tiles * stride)
    cdef real* scatters = scratch.reals(tiles * width * stride)
    cdef const index* rows = NULL
    if order is not None:
        rows = &order[0]
    means_array, covariances_array = np.zeros((cells, width), REAL), np.empty((cells, width, stride), REAL)
    cdef real[:, ::1] means = means_array
    cdef real[:, :, ::1] covariances = covariances_array
    for t in prange(tiles, nogil=True, num_threads=threads, schedule="dynamic"):
        if starts[t + 1] > starts[t]:
            tile_moments(
                &source, rows, starts[t], starts[t + 1] - starts[t], &centre[0], gain,
                blocks + threadid() * share, tile_means + t * stride, scatters + t * width * stride,
            )
    for t in prange(cells, nogil=True, num_threads=threads, schedule="dynamic"):
        cell_moments(
            &members[t, 0], &starts[0], tiles, width, tile_means, scatters, factor,
            blocks + threadid() * share, &means[t, 0], &covariances[t, 0, 0],
        )
    return means_array, covariances_array[:, :, :width]
