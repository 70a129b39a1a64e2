# Soft statistics under a diagonal Gaussian mixture, for Fisher vectors and for fitting the mixture.
# Log-densities are one product of [x, x^2] with a table. Posteriors under 1e-6 of the largest are dropped.

cdef struct Mixture:
    index size, width, padded  # components; dimensions, plain and in whole vectors
    const real* centre         # (width,)
    const real* table          # for affine_map, of depth 2 * width
    const real* means          # (size, padded), less the centre


cdef void add_descriptor(
    const Mixture* m, const real* x, const real* scores,
    int32_t* chosen, real* odds,  # scratch, a vector longer than `scores`
    real* sums,                   # IN OUT (size, 2, padded): of q (x - mean) and q (x - mean)^2
    real* masses,                 # IN OUT (size,): of q
) noexcept nogil:
    cdef index lanes = round_up(m.size, LANES), padded = m.padded, count = 0, i, j, c, _
    cdef vreal best = largest_of(scores, lanes), total = v_splat(0), q, gap, weighted
    cdef vreal cutoff = best + v_splat(log(1e-6))
    cdef unsigned mask
    cdef real* first
    cdef const real* mean
    for j from 0 <= j < lanes by LANES:
        mask = ~v_greater_mask(cutoff, v_load(scores + j)) & ((1 << min(<index>LANES, m.size - j)) - 1)
        for _ in range(3):  # few vectors hold more, and taking these without a branch saves mispredictions
            chosen[count] = j + lowest_bit(mask | 1 << LANES)
            count += mask != 0
            mask &= mask - 1
        while mask:
            chosen[count] = j + lowest_bit(mask)
            count += 1
            mask &= mask - 1
    for i in range(count):
        odds[i] = scores[chosen[i]]
    v_store(odds + count, v_splat(-INFINITY))
    for j from 0 <= j < count by LANES:
        q = v_exp(v_load(odds + j) - best)
        v_store(odds + j, q)
        total = total + q
    total = v_splat(1) / v_total(total)
    for i in range(count):
        c = chosen[i]
        q, first, mean = v_splat(odds[i]) * total, sums + 2 * c * padded, m.means + c * padded
        masses[c] += v_first(q)
        for j from 0 <= j < padded by LANES:
            gap = v_load(x + j) - v_load(mean + j)
            weighted = q * gap
            v_store(first + j, v_load(first + j) + weighted)
            v_store(first + padded + j, v_load(first + padded + j) + weighted * gap)


cdef void add_tile(
    const Mixture* m, const Rows* source, const index* order, index first, index last,
    real* work, real* sums, real* masses,
) noexcept nogil:
    cdef index width = m.width, stride = padded_stride(width + m.padded), across = padded_stride(m.size), count, i, j
    cdef real* scores = work + ROW_BLOCK * stride
    cdef real* spare = scores + ROW_BLOCK * across
    cdef real* row
    cdef vreal x
    while first < last:
        count = min(<index>ROW_BLOCK, last - first)
        for i in range(count):
            load_row(source, order[first + i] if order else first + i, 0, width, m.centre, 1, work + i * stride)
        for i in range(count):
            row = work + i * stride
            for j from m.padded - LANES >= j >= 0 by LANES:
                x = v_if_greater(v_splat(width - j), v_lane_numbers(), v_load(row + j), v_splat(0))
                v_store(row + width + j, x * x)
        multiply(affine_map(work, stride, count, 2 * width, m.table, m.size, scores))
        for i in range(count):
            add_descriptor(m, work + i * stride, scores + i * across, <int32_t*>spare, spare + 2 * across, sums, masses)
        first += count


def mixture_statistics(
    values, const real[::1] centre, const real[:, ::1] table, const real[:, ::1] means,
    const index[::1] order, const index[::1] starts, int threads,
):
    """Per tile: sums (2, size, k) of q (x - mean) and q (x - mean)^2, and masses (size,) of q."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, size = means.shape[0], padded = round_up(width, LANES)
    cdef index tiles = starts.shape[0] - 1, tile, c, block = 2 * size * padded
    require(centre.shape[0] == width and means.shape[1] == width)
    require(is_affine(table, 2 * width, size))
    threads = min(threads, tiles)
    cdef Scratch scratch = Scratch()
    cdef real* padded_means = scratch.zeros(size * padded)
    cdef Mixture m = Mixture(size, width, padded, &centre[0], &table[0, 0], padded_means)
    cdef index share = block + ROW_BLOCK * padded_stride(width + padded) + (ROW_BLOCK + 4) * padded_stride(size)
    cdef real* work = scratch.zeros(threads * share)
    cdef const index* rows = NULL
    if order is not None:
        rows = &order[0]
    cdef real* own
    cdef unsigned mode
    sums_array, masses_array = np.empty((tiles, 2, size, width), REAL), np.zeros((tiles, size), REAL)
    cdef real[:, :, :, ::1] sums = sums_array
    cdef real[:, ::1] masses = masses_array
    for c in range(size):
        memcpy(padded_means + c * padded, &means[c, 0], width * sizeof(real))
    for tile in prange(tiles, nogil=True, num_threads=threads, schedule="dynamic"):
        own, mode = work + threadid() * share, flush_subnormals()
        memset(own, 0, block * sizeof(real))
        add_tile(&m, &source, rows, starts[tile], starts[tile + 1], own + block, own, &masses[tile, 0])
        restore_subnormals(mode)
        for c in range(2 * size):
            memcpy(&sums[tile, c % 2, c // 2, 0], own + c * padded, width * sizeof(real))
    return sums_array, masses_array
