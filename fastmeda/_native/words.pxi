# Nearest words: argmin |x - c|^2 = argmax 2 <x, c> - |c|^2, one small product for each block of rows.
#
# uint8 descriptors and whole-number words take an exact route at twice the rate, in int16. Their scores are
# offset by 2^30, and positive integers order as their bits do as floats, so one search serves both routes.

cdef enum:
    WIDEST_EXACT = 8192  # 255^2 times this is under 2^29, so the offset scores stay positive and finite as floats


cdef struct WordWork:
    real* block            # (ROW_BLOCK, block stride): descriptors less the centre
    real* scores           # (ROW_BLOCK, the table's stride)
    int16_t* exact_block   # the same two, for the exact route
    int32_t* exact_scores


cdef inline vreal largest_of(const real* scores, index padded) noexcept nogil:
    cdef vreal best = v_load(scores)
    cdef index j
    for j from LANES <= j < padded by LANES:
        best = v_max(best, v_load(scores + j))
    return v_largest(best)


cdef inline index first_largest(const real* scores, index count) noexcept nogil:
    """Always under `count`, even among NaN."""
    cdef vreal best = largest_of(scores, round_up(count, LANES)), place = v_lane_numbers()
    cdef vreal last = v_splat(count - 1), first = v_splat(count - 1)
    cdef index j
    for j from 0 <= j < count by LANES:
        first = v_min(first, v_if_greater(best, v_load(scores + j), last, place))
        place = place + v_splat(LANES)
    return <index>-v_first(v_largest(-first))


cdef void widen_bytes(const uint8_t* source, int16_t* out, index count) noexcept nogil:
    cdef index j
    for j in range(count):
        out[j] = source[j]


def are_bytes(values):
    """Whether all are whole numbers from 0 to 255."""
    return bool(((values >= 0) & (values <= 255) & (values == np.rint(values))).all())


@cython.final
cdef class WordTables:
    """Finds the nearest of `words` (n_words, k). Of equally near words, the first is taken."""
    cdef index n_words, width
    cdef const real[::1] centre  # (width,): about it, the products are small and do not cancel
    cdef AffineTable table       # scores x - centre
    cdef PairTable exact_table   # scores a uint8 x; None unless the words are bytes too

    def __cinit__(self, words):
        require(words.ndim == 2 and words.size > 0)
        self.n_words, self.width = words.shape
        centre = words.mean(axis=0)
        if self.width <= WIDEST_EXACT and are_bytes(words):
            centre = np.rint(centre)
            whole = words.astype(np.int64, "C")
            offsets = 2**30 - (whole**2).sum(axis=1)
            self.exact_table = PairTable((2 * whole).astype(np.int16), offsets.astype(np.int32))
        centred = (words - centre).astype(np.float64)
        gain = np.ldexp(1.0, -np.frexp(np.abs(centred).max())[1])  # keeps the squares within float32
        biases = -gain * (centred**2).sum(axis=1)
        self.centre = centre.astype(REAL)
        self.table = AffineTable((2 * gain * centred).astype(REAL, "C"), biases.astype(REAL), -INFINITY)

    cdef void search(
        self, const Rows* source, index first, index count, const WordWork* work,
        index* nearest,  # OUT (count,)
    ) noexcept nogil:
        cdef index stride = padded_stride(self.width), i
        for i in range(count):
            load_row(source, first + i, 0, self.width, &self.centre[0], 1, work.block + i * stride)
        self.table.apply(work.block, stride, count, work.scores)
        for i in range(count):
            nearest[i] = first_largest(work.scores + i * self.table.stride, self.n_words)

    cdef void search_exactly(
        self, const Rows* source, index first, index count, const WordWork* work,
        index* nearest,  # OUT (count,)
    ) noexcept nogil:
        cdef index stride = 2 * padded_stride(self.exact_table.depth), i
        cdef const uint8_t* row
        for i in range(count):
            row = <const uint8_t*>source.data + (first + i) * source.stride
            widen_bytes(row, work.exact_block + i * stride, self.width)
        self.exact_table.apply(work.exact_block, stride, count, work.exact_scores)
        for i in range(count):
            nearest[i] = first_largest(<const real*>(work.exact_scores + i * self.exact_table.stride), self.n_words)

    def nearest(self, values, int threads):
        """The number of each row's nearest word. A row that is not finite gets some word's number."""
        cdef Rows source = rows_of(values)
        require(source.width == self.width)
        cdef bint exact = source.itemsize == 1 and self.exact_table is not None
        cdef index first, count, i
        cdef Scratch scratch = Scratch()
        cdef WordWork* works = <WordWork*>scratch.take(threads, sizeof(WordWork))
        for i in range(threads):
            if exact:  # an odd width leaves half of the last pair zero
                count = ROW_BLOCK * padded_stride(self.exact_table.depth)
                works[i].exact_block = <int16_t*>scratch.take_zeros(count, 2 * sizeof(int16_t))
                works[i].exact_scores = <int32_t*>scratch.take(ROW_BLOCK * self.exact_table.stride, sizeof(int32_t))
            else:
                works[i].block = scratch.reals(ROW_BLOCK * padded_stride(self.width))
                works[i].scores = scratch.reals(ROW_BLOCK * self.table.stride)
        result = np.empty(source.count, np.intp)
        cdef index[::1] out = result
        for first in prange(0, source.count, ROW_BLOCK, nogil=True, num_threads=threads):
            count = min(<index>ROW_BLOCK, source.count - first)
            if exact:
                self.search_exactly(&source, first, count, works + threadid(), &out[first])
            else:
                self.search(&source, first, count, works + threadid(), &out[first])
        return result


def sum_residuals(values, const real[:, ::1] words, const index[::1] nearest, const index[::1] order,
                  const index[::1] starts):
    """VLAD's statistic: for each tile and word, the sum of x - word over the descriptors nearest to it."""
    cdef Rows source = rows_of(values)
    cdef index width = source.width, tiles = starts.shape[0] - 1, tile, i, j, row
    require(words.shape[1] == width and nearest.shape[0] == source.count)
    cdef Scratch scratch = Scratch()
    cdef real* residual = scratch.reals(width)
    cdef real* total
    cdef const index* rows = order_of(order)
    result = np.zeros((tiles, words.shape[0] * width), REAL)
    cdef real[:, ::1] out = result
    with nogil:
        for tile in range(tiles):
            for i in range(starts[tile], starts[tile + 1]):
                row = row_at(rows, i)
                load_row(&source, row, 0, width, &words[nearest[row], 0], 1, residual)
                total = &out[tile, nearest[row] * width]
                for j in range(width):
                    total[j] += residual[j]
    return result
