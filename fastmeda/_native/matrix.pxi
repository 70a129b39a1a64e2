# Register tiles for small matrix products. BLAS would pack these operands anew at each call,
# cannot stop at the diagonal, and does not promise one order of summation for all thread counts.

cdef enum:
    ROW_BLOCK = 48  # rows that are mapped at a time: they stay in cache, and fill tiles of any height


cdef inline index padded_stride(index width) noexcept nogil:
    """An odd number of cache lines, so that successive rows fall in different cache sets."""
    cdef index line = CACHE_LINE // sizeof(real)
    return ((width + line - 1) // line | 1) * line


cdef inline void interleave(vreal* v, int count) noexcept nogil:
    """Read `count` vectors (a power of two) as rows, and write them back column by column."""
    cdef vreal zipped[MOST_LANES]
    cdef int i, _, rounds = lowest_bit(count)
    for _ in range(rounds):
        for i in range(count // 2):
            zipped[2 * i] = v_zip_low(v[i], v[i + count // 2])
            zipped[2 * i + 1] = v_zip_high(v[i], v[i + count // 2])
        for i in range(count):
            v[i] = zipped[i]


cdef void transpose(
    const real* source, index source_stride,  # IN  (rows, columns)
    real* target, index target_stride,        # OUT (columns, rows)
    index rows, index columns,
) noexcept nogil:
    cdef vreal v[MOST_LANES]
    cdef index i, j, r, whole_rows = rows - rows % LANES, whole_columns = columns - columns % LANES
    for i from 0 <= i < whole_rows by LANES:
        for j from 0 <= j < whole_columns by LANES:
            for r in range(LANES):
                v[r] = v_load(source + (i + r) * source_stride + j)
            interleave(v, LANES)
            for r in range(LANES):
                v_store(target + (j + r) * target_stride + i, v[r])
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            target[j * target_stride + i] = source[i * source_stride + j]


cdef void mirror_lower(real* matrix, index stride, index size) noexcept nogil:
    """Copy the blocks below the diagonal above it. `size` is a multiple of LANES."""
    cdef index i
    for i from LANES <= i < size by LANES:
        transpose(matrix + i * stride, stride, matrix + i, stride, LANES, i)


cdef inline void add_products(
    vreal* sums,                    # IN OUT (rows, 2)
    const real** a, index a_step,   # IN  a[r][d * a_step]
    const real* b, index b_stride,  # IN  b[d * b_stride + lane]
    index first, index last, int rows, int vectors,
) noexcept nogil:
    """sums += A[:, first:last] B[first:last]. Callers pass constant sizes, so this stays in registers."""
    cdef vreal column[2]
    cdef vreal x
    cdef index d
    cdef int r, v
    for d in range(first, last):
        for v in range(vectors):
            column[v] = v_load(b + d * b_stride + v * LANES)
        for r in range(rows):
            x = v_splat(a[r][d * a_step])
            for v in range(vectors):
                sums[2 * r + v] = sums[2 * r + v] + x * column[v]


cdef struct Product:
    # out = alpha A B + beta start. B, start and out have `columns` padded to whole vectors.
    const real* a
    index a_stride, a_step  # between the rows of A, and along them
    const real* b
    index b_stride
    const real* start
    index start_stride
    real* out
    index out_stride
    index rows, columns, depth
    real alpha, beta
    bint lower  # skip the vectors that lie wholly above the diagonal


cdef inline void product_tile(const Product* p, index i, index j, int vectors) noexcept nogil:
    cdef vreal sums[2 * MOST_TILE_ROWS]
    cdef const real* a[MOST_TILE_ROWS]
    cdef vreal start, alpha = v_splat(p.alpha), beta = v_splat(p.beta)
    cdef index rows = p.rows - i, start_stride = p.start_stride, out_stride = p.out_stride
    cdef const real* starts = p.start + i * start_stride + j
    cdef real* out = p.out + i * out_stride + j
    cdef int r, v
    for r in range(TILE_ROWS):
        a[r] = p.a + (i + min(r, rows - 1)) * p.a_stride
        sums[2 * r] = sums[2 * r + 1] = v_splat(0)
    add_products(sums, a, p.a_step, p.b + j, p.b_stride, 0, p.depth, TILE_ROWS, vectors)
    for r in range(TILE_ROWS):
        if r < rows:
            for v in range(vectors):
                start = v_load(starts + r * start_stride + v * LANES)
                v_store(out + r * out_stride + v * LANES, alpha * sums[2 * r + v] + beta * start)


cdef void multiply(Product p) noexcept nogil:
    cdef index i, j
    for j from 0 <= j < p.columns by 2 * LANES:
        i = j if p.lower else 0
        while i < p.rows:
            if j + LANES >= p.columns or (p.lower and i + TILE_ROWS <= j + LANES):
                product_tile(&p, i, j, 1)
            else:
                product_tile(&p, i, j, 2)
            i += TILE_ROWS


@cython.final
@cython.internal
cdef class AffineTable:
    """The map x -> weights x + biases, for weights (columns, depth). Spare lanes score `spare`."""
    cdef index columns, depth
    cdef index stride          # of a row of scores
    cdef real[:, ::1] weights  # (depth, stride)
    cdef real[::1] biases      # (stride,)

    def __cinit__(self, const real[:, ::1] weights, const real[::1] biases, double spare):
        cdef index j
        self.columns = weights.shape[0]
        self.depth = weights.shape[1]
        require(self.columns > 0 and biases.shape[0] == self.columns)
        self.stride = padded_stride(self.columns)
        self.weights = aligned_array((self.depth, self.stride), REAL)
        self.biases = aligned_array((self.stride,), REAL)
        transpose(&weights[0, 0], self.depth, &self.weights[0, 0], self.stride, self.columns, self.depth)
        for j in range(self.stride):
            self.biases[j] = biases[j] if j < self.columns else spare

    cdef void apply(
        self,
        const real* block, index block_stride, index rows,  # IN  (rows, depth)
        real* scores,                                       # OUT (rows, stride)
    ) noexcept nogil:
        multiply(Product(
            a=block, a_stride=block_stride, a_step=1, b=&self.weights[0, 0], b_stride=self.stride,
            start=&self.biases[0], start_stride=0, out=scores, out_stride=self.stride,
            rows=rows, columns=self.columns, depth=self.depth, alpha=1, beta=1, lower=False,
        ))
