# Soft statistics under a diagonal Gaussian mixture, for Fisher vectors and for fitting the mixture.
# Posteriors under 1e-6 of the largest are dropped, and that is most of them. So one int16 product of [z, z^2]
# with a table, for standardised descriptors z, bounds every log-density, and only the contenders are computed in full.

cpdef enum:
    INT16_NORM = 32000  # of each side of the product, whose sums therefore fit in int32


cdef struct Mixture:
    index size, width, padded  # components; dimensions, plain and in whole vectors
    const real* centre         # (width,)
    const real* gains          # (padded,): z = (x - centre) gains
    const real* table          # int16 pairs for affine_map, of depth `width`
    const real* units          # (size, padded to vectors): a unit of each column of the table, over INT16_NORM
    const real* biases         # the same shape: log-densities at z = 0
    const real* peaks          # the same shape: log-densities at the means
    const real* means          # (size, padded), less the centre
    const real* narrowness     # (size, padded): 1 / deviations


cdef inline real quantise(const Mixture* m, const real* x, real* pairs) noexcept nogil:
    """Write [z, z^2] scaled to INT16_NORM, and return the norm that it had."""
    cdef vreal z, scaled, norm = v_splat(1)
    cdef index j
    for j from 0 <= j < m.padded by LANES:
        z = v_load(x + j) * v_load(m.gains + j)
        norm = norm + z * z * (z * z + v_splat(1))
    norm = v_sqrt(v_total(norm))
    scaled = v_splat(INT16_NORM) / norm
    for j from 0 <= j < m.padded by LANES:
        z = v_load(x + j) * v_load(m.gains + j)
        v_store(pairs + j, v_to_pairs(z * scaled, z * scaled * z))
    return v_first(norm)


cdef inline index find_contenders(const Mixture* m, real norm, real* scores, int32_t* chosen) noexcept nogil:
    """List the components whose upper bound comes near the best lower bound. `scores` starts as integer products."""
    cdef index lanes = round_up(m.size, LANES), count = 0, j, _
    # Rounding moves a value by under 1 on one side and 1/2 on the other; Cauchy and Schwarz bound the effect.
    cdef vreal doubt = v_splat(1.6 * sqrt(2 * m.width) * INT16_NORM), cutoff = v_splat(-INFINITY), unit, score
    cdef unsigned mask
    for j from 0 <= j < lanes by LANES:
        unit = v_load(m.units + j) * v_splat(norm)
        score = v_from_integers(v_load(scores + j)) * unit + v_load(m.biases + j)
        v_store(scores + j, score + doubt * unit)
        cutoff = v_max(cutoff, v_if_greater(unit, v_splat(0), score - doubt * unit, cutoff))  # not the spare lanes
    cutoff = v_largest(cutoff) + v_splat(log(1e-6))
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
    return count


cdef inline void add_descriptor(
    const Mixture* m, const real* x, const int32_t* chosen, index count,
    real* odds,    # scratch, a vector longer than `chosen`
    real* sums,    # IN OUT (size, 2, padded): of q (x - mean) and q (x - mean)^2
    real* masses,  # IN OUT (size,): of q
) noexcept nogil:
    cdef index padded = m.padded, i, j, c
    cdef vreal best = v_splat(-INFINITY), total = v_splat(0), q, gap, weighted
    cdef real* first
    cdef const real* mean
    for i in range(count):
        c, q = chosen[i], v_splat(0)
        for j from 0 <= j < padded by LANES:
            gap = (v_load(x + j) - v_load(m.means + c * padded + j)) * v_load(m.narrowness + c * padded + j)
            q = q + gap * gap
        q = v_splat(m.peaks[c]) - v_splat(0.5) * v_total(q)
        odds[i], best = v_first(q), v_max(best, q)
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
    cdef index stride = padded_stride(m.padded), across = padded_stride(m.size), count, ahead, i, j
    cdef index found[ROW_BLOCK]
    cdef real* pairs = work + ROW_BLOCK * stride
    cdef real* scores = pairs + ROW_BLOCK * stride
    cdef int32_t* chosen = <int32_t*>(scores + ROW_BLOCK * across)
    cdef real norms[ROW_BLOCK]
    while first < last:
        count = min(<index>ROW_BLOCK, last - first)
        for i in range(count):
            load_row(source, order[first + i] if order else first + i, 0, m.width, m.centre, 1, work + i * stride)
        for i in range(count):
            norms[i] = quantise(m, work + i * stride, pairs + i * stride)
        multiply_int16_pairs(affine_map(pairs, stride, count, m.width, m.table, m.size, scores))
        for i in range(count):
            ahead = min(first + count + i, last - 1)
            for j in range(0, m.width * source.itemsize, 64):
                prefetch(source.data + (order[ahead] if order else ahead) * source.stride + j)
            found[i] = find_contenders(m, norms[i], scores + i * across, chosen + 2 * i * across)
        for i in range(count):
            add_descriptor(m, work + i * stride, chosen + 2 * i * across, found[i], scores, sums, masses)
        first += count


def pad_rows(const real[:, ::1] rows):
    """An aligned copy, with zeros up to whole vectors."""
    array = aligned_zeros(rows.shape[0], round_up(rows.shape[1], LANES))
    array[:, : rows.shape[1]] = rows
    return array


def mixture_statistics(
    values, index size,
    const real[:, ::1] table,
    const real[:, ::1] by_component,  # padded rows: units, biases, peaks
    const real[:, ::1] by_dimension,  # padded rows: centre, gains, each mean, each narrowness
    const index[::1] order, const index[::1] starts, int threads,
):
    """Per tile: sums (2, size, k) of q (x - mean) and q (x - mean)^2, and masses (size,) of q."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, padded = round_up(width, LANES)
    cdef index tiles = starts.shape[0] - 1, tile, c, block = 2 * size * padded
    require(is_affine(table, width, size))
    require(by_component.shape[0] == 3 and by_component.shape[1] == round_up(size, LANES))
    require(by_dimension.shape[0] == 2 + 2 * size and by_dimension.shape[1] == padded)
    threads = min(threads, tiles)
    cdef Mixture m = Mixture(
        size, width, padded, &by_dimension[0, 0], &by_dimension[1, 0], &table[0, 0],
        &by_component[0, 0], &by_component[1, 0], &by_component[2, 0], &by_dimension[2, 0], &by_dimension[2 + size, 0],
    )
    cdef Scratch scratch = Scratch()
    cdef index share = block + 2 * ROW_BLOCK * padded_stride(padded) + 3 * ROW_BLOCK * padded_stride(size)
    cdef real* work = scratch.zeros(threads * share)
    cdef const index* rows = NULL
    if order is not None:
        rows = &order[0]
    cdef real* own
    cdef unsigned mode
    sums_array, masses_array = np.empty((tiles, 2, size, width), REAL), np.zeros((tiles, size), REAL)
    cdef real[:, :, :, ::1] sums = sums_array
    cdef real[:, ::1] masses = masses_array
    for tile in prange(tiles, nogil=True, num_threads=threads, schedule="dynamic"):
        own, mode = work + threadid() * share, flush_subnormals()
        memset(own, 0, block * sizeof(real))
        add_tile(&m, &source, rows, starts[tile], starts[tile + 1], own + block, own, &masses[tile, 0])
        restore_subnormals(mode)
        for c in range(2 * size):
            memcpy(&sums[tile, c % 2, c // 2, 0], own + c * padded, width * sizeof(real))
    return sums_array, masses_array
