# Nearest words: argmin |x - c|^2 = argmax 2 <x, c> - |c|^2, one small product for each block of rows.
#
# uint8 descriptors and whole-number words take an exact route at twice the rate: two int16 share each
# float's place. Their scores are offset by 2^30, and positive integers order as their bits do as floats.

cdef inline vreal largest_of(const real* scores, index padded) noexcept nogil:
    cdef vreal best = v_load(scores)
    cdef index j
    for j from LANES <= j < padded by LANES:
        best = v_max(best, v_load(scores + j))
    return v_largest(best)


cdef inline index first_largest(const real* scores, index count) noexcept nogil:
    cdef vreal best = largest_of(scores, round_up(count, LANES)), place = v_lane_numbers()
    cdef vreal last = v_splat(count - 1), first = v_splat(count - 1)
    cdef index j
    for j from 0 <= j < count by LANES:
        first = v_min(first, v_if_greater(best, v_load(scores + j), last, place))
        place = place + v_splat(LANES)
    return <index>-v_first(v_largest(-first))


cdef void multiply_int16_pairs(Product p) noexcept nogil:
    if CAN_FUSE_PAIRS:
        product_tiles(&p, FUSED_INT16_PAIRS)
    else:
        product_tiles(&p, INT16_PAIRS)


cdef void widen_bytes(const uint8_t* source, int16_t* out, index count) noexcept nogil:
    cdef index j
    for j in range(count):
        out[j] = source[j]


def nearest_words(values, const real[::1] centre, const real[:, ::1] table, bint int16_pairs, index n_words,
                  int threads):
    """For each row, the first index that maximises the affine map of row - centre; None if not all are finite."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, depth = (width + 1) // 2 if int16_pairs else width, first, count, i
    cdef index stride = padded_stride(depth), padded = padded_stride(n_words), share = ROW_BLOCK * (stride + padded)
    require(centre.shape[0] == width and is_affine(table, depth, n_words))
    require(source.itemsize == 1 or not int16_pairs)
    cdef Scratch scratch = Scratch()
    cdef const real* packed = &table[0, 0]
    cdef real* blocks = scratch.reals(threads * share)
    cdef real* block
    cdef real* scores
    cdef index spoilt = 0
    result = np.empty(source.count, np.intp)
    cdef index[::1] out = result
    for first in prange(0, source.count, ROW_BLOCK, nogil=True, num_threads=threads):
        block, count = blocks + threadid() * share, min(<index>ROW_BLOCK, source.count - first)
        scores = block + ROW_BLOCK * stride
        if int16_pairs:
            for i in range(count):
                block[i * stride + depth - 1] = 0  # an odd width leaves half of it unset
                widen_bytes(
                    <const uint8_t*>source.data + (first + i) * source.stride, <int16_t*>(block + i * stride), width
                )
            multiply_int16_pairs(affine_map(block, stride, count, depth, packed, n_words, scores))
        else:
            for i in range(count):
                load_row(&source, first + i, 0, width, &centre[0], 1, block + i * stride)
            multiply(affine_map(block, stride, count, depth, packed, n_words, scores))
        for i in range(count):
            out[first + i] = first_largest(scores + i * padded, n_words)
            spoilt += not (int16_pairs or fabs(scores[i * padded]) < INFINITY)  # a bad value spoils every score
    return None if spoilt else result


def sum_residuals(values, const real[:, ::1] words, const index[::1] nearest, const index[::1] order,
                  const index[::1] starts):
    """VLAD's statistic: for each tile and word, the sum of x - word over the descriptors nearest to it."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, tiles = starts.shape[0] - 1, tile, i, j, row
    require(words.shape[1] == width and nearest.shape[0] == source.count)
    cdef Scratch scratch = Scratch()
    cdef real* residual = scratch.reals(width)
    cdef real* total
    cdef bint in_place = order is None
    result = np.zeros((tiles, words.shape[0] * width), REAL)
    cdef real[:, ::1] out = result
    with nogil:
        for tile in range(tiles):
            for i in range(starts[tile], starts[tile + 1]):
                row = i if in_place else order[i]
                load_row(&source, row, 0, width, &words[nearest[row], 0], 1, residual)
                total = &out[tile, nearest[row] * width]
                for j in range(width):
                    total[j] += residual[j]
    return result
