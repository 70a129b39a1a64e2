# Gram matrices of histograms. Each thread transposes a panel of Y (two vectors of rows) and sweeps
# the rows of X past it, six at a time, with the 6 x 2 tile of results in registers.

cpdef enum GramKind:
    PRODUCT       # prod_j (1 - a + a <sqrt p_j, sqrt q_j>)
    ORDER         # e_l(<sqrt p_j, sqrt q_j>) / C(k, l)
    LOG_COSINE    # sum_j log cos(p_j, q_j)
    CHI2          # sum (x - y)^2 / (x + y)
    INTERSECTION  # sum min(x, y)

cdef enum:
    GRAM_ROWS = 6
    GRAM_TILE = 2 * GRAM_ROWS


cdef struct Gram:
    GramKind kind
    index width, depth, n_bins, order  # depth is the width in whole steps of the loop
    real gain                          # a power of two that keeps sums and cubes of the values in range
    real interaction, factor           # the result is multiplied by `factor`
    bint exponentiate


cdef struct GramWork:
    real* panel  # (depth, 2 * LANES): histograms as columns
    vreal* tile  # (order + 1, GRAM_TILE): the results, and for ORDER the lower levels after them


cdef void normalize_marginal(const Gram* g, real* marginal) noexcept nogil:
    """Scale one vector of marginals (n_bins rows of a panel) so that a dot product gives the similarity."""
    cdef vreal zero = v_splat(0), one = v_splat(1), gain = v_splat(g.gain)
    cdef vreal x, factor, total = zero, squares = zero
    cdef index b, step = 2 * LANES
    for b in range(g.n_bins):
        total = total + v_load(marginal + b * step) * gain
    factor = v_splat(g.interaction) / v_if_greater(total, zero, total, v_splat(g.n_bins))
    for b in range(g.n_bins):
        x = v_if_greater(total, zero, v_load(marginal + b * step) * gain, one) * factor
        squares = squares + x * x
        v_store(marginal + b * step, x if g.kind == LOG_COSINE else v_sqrt(x))
    if g.kind == LOG_COSINE:
        factor = one / v_sqrt(squares)
        for b in range(g.n_bins):
            v_store(marginal + b * step, v_load(marginal + b * step) * factor)


cdef void pack_panel(const Gram* g, const real* rows, index stride, index count, real* panel) noexcept nogil:
    cdef index j, step = 2 * LANES
    if count < step or g.depth > g.width:
        memset(panel, 0, g.depth * step * sizeof(real))
    transpose(rows, stride, panel, step, count, g.width)
    if g.kind == CHI2:
        # The tiny offset turns 0/0 into 0 and is lost in the rounding of any other value.
        for j from 0 <= j < g.depth * step by LANES:
            v_store(panel + j, v_load(panel + j) * v_splat(g.gain) + v_splat(1e-15 if sizeof(real) == 4 else 1e-90))
    elif g.kind != INTERSECTION:
        for j in range(g.width // g.n_bins):
            normalize_marginal(g, panel + j * g.n_bins * step)
            if count > LANES:
                normalize_marginal(g, panel + j * g.n_bins * step + LANES)


cdef inline void similarities(
    vreal* sums, vreal start, const real** x, const real* panel, index first, index n_bins,
) noexcept nogil:
    cdef int t
    for t in range(GRAM_TILE):
        sums[t] = start
    add_products(sums, x, 1, panel, 2 * LANES, first, first + n_bins, GRAM_ROWS, 2)


cdef void product_form(const Gram* g, const real** x, const real* panel, vreal* tile) noexcept nogil:
    cdef vreal sums[GRAM_TILE]
    cdef vreal products[GRAM_TILE]
    cdef vreal start = v_splat(1 - g.interaction)
    cdef index first = 0, n_bins = g.n_bins
    cdef int t
    for t in range(GRAM_TILE):
        products[t] = v_splat(1)
    while first < g.width:
        similarities(sums, start, x, panel, first, n_bins)
        for t in range(GRAM_TILE):
            products[t] = products[t] * sums[t]
        first += n_bins
    for t in range(GRAM_TILE):
        tile[t] = v_min(products[t], v_splat(1))


cdef void order_form(const Gram* g, const real** x, const real* panel, vreal* tile) noexcept nogil:
    """E_l(j) = E_l(j-1) + (l/j) (s_j E_{l-1}(j-1) - E_l(j-1)), the mean product of l among j similarities."""
    cdef vreal sums[GRAM_TILE]
    cdef vreal share
    cdef vreal* means
    cdef index j, level, k = g.width // g.n_bins
    cdef int t
    for j in range((g.order + 1) * GRAM_TILE):
        tile[j] = v_splat(j >= g.order * GRAM_TILE)
    for j in range(1, k + 1):
        similarities(sums, v_splat(0), x, panel, (j - 1) * g.n_bins, g.n_bins)
        for level in range(min(j, g.order), max(0, g.order - (k - j) - 1), -1):
            share = v_splat(<real>level / <real>j)
            means = tile + (g.order - level) * GRAM_TILE  # stored from the top level down
            for t in range(GRAM_TILE):
                means[t] = means[t] + share * (sums[t] * means[GRAM_TILE + t] - means[t])


cdef void log_cosine_form(const Gram* g, const real** x, const real* panel, vreal* tile) noexcept nogil:
    """Multiplies the cosines and moves the exponent out as it goes, for one logarithm an entry."""
    cdef vreal sums[GRAM_TILE]
    cdef vreal exponents[GRAM_TILE]
    cdef vreal zero = v_splat(0), product
    cdef index j, k = g.width // g.n_bins
    cdef int t
    for t in range(GRAM_TILE):
        tile[t] = v_splat(1)
        exponents[t] = zero
    for j in range(k):
        similarities(sums, zero, x, panel, j * g.n_bins, g.n_bins)
        if (k - j) % 2 == 0:
            for t in range(GRAM_TILE):
                tile[t] = tile[t] * sums[t]
        else:
            for t in range(GRAM_TILE):
                product = tile[t] * sums[t]
                exponents[t] = exponents[t] + v_exponent(product)
                tile[t] = v_if_greater(product, zero, v_mantissa(product), zero)
    for t in range(GRAM_TILE):
        tile[t] = v_if_greater(tile[t], zero, v_min(v_log(tile[t], exponents[t]), zero), v_splat(-INFINITY))


cdef inline vreal two_terms(const real* x, const real* y, bint chi2) noexcept nogil:
    cdef vreal x0 = v_splat(x[0]), x1 = v_splat(x[1]), y0 = v_load(y), y1 = v_load(y + 2 * LANES)
    if not chi2:
        return v_min(x0, y0) + v_min(x1, y1)
    # One denominator for both, since division is the cost.
    return ((x0 - y0) * (x0 - y0) * (x1 + y1) + (x1 - y1) * (x1 - y1) * (x0 + y0)) / ((x0 + y0) * (x1 + y1))


cdef inline void additive_form(const Gram* g, const real** x, const real* y, vreal* tile, bint chi2) noexcept nogil:
    cdef vreal sums[6]
    cdef index d, half
    cdef int t
    for half in range(2):  # three rows at a time leave registers for the terms
        for t in range(6):
            sums[t] = v_splat(0)
        for d in range(0, g.depth, 2):
            for t in range(3):
                sums[2 * t] += two_terms(x[3 * half + t] + d, y + 2 * d * LANES, chi2)
                sums[2 * t + 1] += two_terms(x[3 * half + t] + d, y + (2 * d + 1) * LANES, chi2)
        for t in range(6):
            tile[6 * half + t] = sums[t]


cdef void sweep_panel(
    const Gram* g,
    const real* prepared, index rows,  # IN  (rows, depth)
    const real* panel, index columns,  # IN  (depth, 2 * LANES)
    real* out, index out_stride,       # OUT (rows, columns)
    vreal* tile,                       # scratch (order + 1, GRAM_TILE)
) noexcept nogil:
    cdef const real* x[GRAM_ROWS]
    cdef vreal value
    cdef index i, t
    for i from 0 <= i < rows by GRAM_ROWS:
        for t in range(GRAM_ROWS):
            x[t] = prepared + min(i + t, rows - 1) * g.depth
            prefetch(out + min(i + t, rows - 1) * out_stride)
            prefetch(out + min(i + t, rows - 1) * out_stride + columns - 1)
        if g.kind == PRODUCT:
            product_form(g, x, panel, tile)
        elif g.kind == ORDER:
            order_form(g, x, panel, tile)
        elif g.kind == LOG_COSINE:
            log_cosine_form(g, x, panel, tile)
        elif g.kind == CHI2:
            additive_form(g, x, panel, tile, True)
        else:
            additive_form(g, x, panel, tile, False)
        for t in range(2 * min(<index>GRAM_ROWS, rows - i)):
            value = tile[t] * v_splat(g.factor)
            if g.exponentiate:
                value = v_exp(value)
            v_store_some(out + (i + t // 2) * out_stride + t % 2 * LANES, value, columns - t % 2 * LANES)


def gram_stripe(
    const real[:, :] X, const real[:, :] Y, real[:, ::1] out, index first, index last, bint symmetric,
    GramKind kind, index n_bins, index order, double interaction, double gain, double factor, bint exponentiate,
    int threads,
):
    """Fill out[first:last]; if symmetric, up to the diagonal, and the mirror image. `first` is a multiple of 32."""
    cdef index width = X.shape[1], step = 2 * LANES, rows = last - first
    cdef index depth = round_up(width, 2)
    require(Y.shape[1] == width and out.shape[0] == X.shape[0] and out.shape[1] == Y.shape[0])
    require(0 <= first < last <= X.shape[0] and n_bins > 0 and width % n_bins == 0 and order >= 0)
    require(width < 2 or X.strides[1] == Y.strides[1] == sizeof(real))
    cdef Gram g = Gram(kind, width, depth, n_bins, order, gain, interaction, factor, exponentiate)
    cdef index columns = last if symmetric else Y.shape[0], stride = out.shape[1]
    cdef index x_stride = X.strides[0] // <index>sizeof(real), y_stride = Y.strides[0] // <index>sizeof(real)
    cdef index i, j, count, top
    cdef Scratch scratch = Scratch()
    cdef real* prepared = scratch.reals(rows * depth)  # the stripe of X, scaled as the panels are
    cdef GramWork* works = <GramWork*>scratch.take(threads, sizeof(GramWork))
    for i in range(threads):
        works[i].panel = scratch.reals(depth * step)
        works[i].tile = <vreal*>scratch.take((order + 1) * GRAM_TILE, sizeof(vreal))
    cdef GramWork* work
    cdef unsigned mode
    for i in prange(0, rows, 2 * LANES, nogil=True, num_threads=threads):
        work = works + threadid()
        count = min(step, rows - i)
        pack_panel(&g, &X[first + i, 0], x_stride, count, work.panel)
        transpose(work.panel, step, prepared + i * depth, depth, depth, count)
    for j in prange(0, columns, 2 * LANES, nogil=True, num_threads=threads, schedule="dynamic"):
        work = works + threadid()
        count = min(step, columns - j)
        top = max(first, j) if symmetric else first
        pack_panel(&g, &Y[j, 0], y_stride, count, work.panel)
        mode = flush_subnormals()
        sweep_panel(
            &g, prepared + (top - first) * depth, last - top, work.panel, count, &out[top, j], stride, work.tile
        )
        restore_subnormals(mode)
        top = max(first, j + step)
        if symmetric and top < last:
            transpose(&out[top, j], stride, &out[j, top], stride, last - top, count)


def has_equal_marginals(const real[:, :] X, index n_bins):
    """Whether sums over `n_bins` letters are equal within cells of two or more dimensions, as MEDA's are."""
    cdef index i, j, b, rest, other, k = X.shape[1] // n_bins, cell = k
    cdef double total, previous = 0
    for i in range(X.shape[0]):
        for j in range(k):
            total = 0
            for b in range(n_bins):
                total += X[i, j * n_bins + b]
            if j > 0 and fabs(total - previous) > 2e-3 * total:
                other = j
                while other:  # a cell's size divides every place where the sum changes
                    rest = cell % other
                    cell, other = other, rest
            if cell < 2:
                return False
            previous = total
    return True
