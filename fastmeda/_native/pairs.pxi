# Exact affine maps of int16 rows, at twice the rate of float32. A lane multiplies a pair of neighbouring values
# by a pair of weights, and adds both products to one int32. The register tile is that of matrix.pxi.

@cython.final
@cython.internal
cdef class PairTable:
    """The map x -> weights x + biases, for weights (columns, width). Spare lanes score 0."""
    cdef index columns
    cdef index depth                 # pairs in a row of x
    cdef index stride                # of a row of scores
    cdef int16_t[:, :, ::1] weights  # (depth, stride, 2)
    cdef int32_t[::1] biases         # (stride,)

    def __cinit__(self, const int16_t[:, ::1] weights, const int32_t[::1] biases):
        cdef index column, j
        self.columns = weights.shape[0]
        require(self.columns > 0 and biases.shape[0] == self.columns)
        self.depth = (weights.shape[1] + 1) // 2
        self.stride = padded_stride(self.columns)
        self.weights = aligned_array((self.depth, self.stride, 2), np.int16)
        self.biases = aligned_array((self.stride,), np.int32)
        for column in range(self.columns):
            self.biases[column] = biases[column]
            for j in range(weights.shape[1]):
                self.weights[j // 2, column, j % 2] = weights[column, j]

    cdef void apply(
        self,
        const int16_t* block, index block_stride, index rows,  # IN  (rows, 2 * depth)
        int32_t* scores,                                       # OUT (rows, stride)
    ) noexcept nogil:
        cdef PairProduct p = PairProduct(
            a=block, a_stride=block_stride, b=&self.weights[0, 0, 0], biases=&self.biases[0], out=scores,
            stride=self.stride, rows=rows, columns=self.columns, depth=self.depth,
        )
        multiply_pairs(p)


cdef struct PairProduct:
    # out = A B + biases
    const int16_t* a       # (rows, a_stride)
    index a_stride
    const int16_t* b       # (depth, stride, 2)
    const int32_t* biases  # (stride,)
    int32_t* out           # (rows, stride)
    index stride, rows, columns, depth


cdef inline void pair_tile(const PairProduct* p, index i, index j, int vectors, bint fused) noexcept nogil:
    """TILE_ROWS rows from i, by `vectors` vectors of columns from j."""
    cdef vint sums[MOST_TILE_ROWS][2]
    cdef const int16_t* a[MOST_TILE_ROWS]
    cdef vpairs column[2]
    cdef vpairs x
    cdef index rows = p.rows - i, stride = p.stride, d
    cdef const int16_t* b = p.b + 2 * j
    cdef const int32_t* biases = p.biases + j
    cdef int32_t* out = p.out + i * stride + j
    cdef int r, v
    for r in range(TILE_ROWS):
        a[r] = p.a + (i + min(r, rows - 1)) * p.a_stride
        sums[r][0] = i_zeros()
        sums[r][1] = i_zeros()
    for d in range(p.depth):
        for v in range(vectors):
            column[v] = p_load(b + 2 * (d * stride + v * LANES))
        for r in range(TILE_ROWS):
            x = p_splat(a[r] + 2 * d)
            for v in range(vectors):
                if fused:
                    sums[r][v] = p_add_dot(sums[r][v], x, column[v])
                else:
                    sums[r][v] = i_add(sums[r][v], p_dot(x, column[v]))
    for r in range(TILE_ROWS):
        if r < rows:
            for v in range(vectors):
                i_store(out + r * stride + v * LANES, i_add(sums[r][v], i_load(biases + v * LANES)))


cdef inline void pair_tiles(const PairProduct* p, bint fused) noexcept nogil:
    cdef index i, j
    for j from 0 <= j < p.columns by 2 * LANES:
        for i from 0 <= i < p.rows by TILE_ROWS:
            if j + LANES >= p.columns:
                pair_tile(p, i, j, 1, fused)
            else:
                pair_tile(p, i, j, 2, fused)


cdef void multiply_pairs(PairProduct p) noexcept nogil:
    if CAN_FUSE_PAIRS:
        pair_tiles(&p, True)
    else:
        pair_tiles(&p, False)
