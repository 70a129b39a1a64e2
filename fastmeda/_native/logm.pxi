# log(I + A) for a positive semi-definite A, in a dozen symmetric products instead of an eigendecomposition.
#
# With the spectrum of A in [0, b], X = 2A/b - I, q = sqrt(1 + b) and r = (q - 1)/(q + 1),
#     log(I + A) = 2 log((q + 1)/2) I - 2 sum_n (-r)^n / n T_n(X).
# Paterson and Stockmeyer's scheme writes the series as sum_j Q_j(X) T_j(T_s(X)), with each Q_j of degree
# under s: s - 1 products make T_2 ... T_s, and Clenshaw's recurrence takes one more for each j.

cdef enum:
    MOST_POWERS = 12
    MOST_TERMS = 192  # beyond this LAPACK is as fast, and float32 rounding nears the tolerance


cdef struct LogWork:
    # Each matrix is (size, padded_stride(size)), for the width in whole vectors.
    real* powers  # MOST_POWERS matrices: A on entry, and then T_1, T_2, ...
    real* newer   # the last two terms of Clenshaw's recurrence
    real* older


cdef inline void symmetric_product(
    real alpha, const real* a, const real* b, real beta, const real* start, real* out, index size,
) noexcept nogil:
    """out = alpha a b + beta start, for symmetric matrices that commute."""
    cdef index stride = padded_stride(size)
    multiply(Product(
        a=a, a_stride=stride, a_step=1, b=b, b_stride=stride, start=start, start_stride=stride,
        out=out, out_stride=stride, rows=size, columns=size, depth=size, alpha=alpha, beta=beta, lower=True,
    ))
    mirror_lower(out, stride, size)


cdef void combine_powers(
    const real* powers, const double* weights, index count, const real* minus, real* out, index size,
) noexcept nogil:
    """The lower blocks of out = weights[0] I + sum_i weights[i] T_i - minus, where T_1 starts `powers`."""
    cdef index stride = padded_stride(size), area = size * stride, i, j, n
    cdef real narrowed[MOST_POWERS]
    cdef vreal total
    for n in range(count):
        narrowed[n] = weights[n]
    for i in range(size):
        for j from i * stride <= j < i * stride + i + 1 by LANES:
            total = -v_load(minus + j) if minus else v_splat(0)
            for n in range(1, count):
                total = total + v_splat(narrowed[n]) * v_load(powers + (n - 1) * area + j)
            v_store(out + j, total)
        out[i * stride + i] += narrowed[0]


cdef double frobenius(const real* matrix, index size) noexcept nogil:
    cdef index i, j, stride = padded_stride(size)
    cdef vreal row, total = v_splat(0)
    for i in range(size):
        row = v_splat(0)
        for j from i * stride <= j < i * stride + size by LANES:
            row = row + v_load(matrix + j) * v_load(matrix + j)
        total = total + row
    return sqrt(v_first(v_total(total)))


cdef index series_length(double ratio, double tolerance) noexcept nogil:
    """The number of terms after which the rest, at most 2 r^n / (n (1 - r)), is under the tolerance."""
    cdef index n = 4
    cdef double power = ratio * ratio * ratio * ratio
    while n <= MOST_TERMS and not 2 * power <= tolerance * n * (1 - ratio):
        n += 1
        power *= ratio
    return n


cdef real* log_one_plus(const LogWork* work, index size, double tolerance) noexcept nogil:
    """Returns the matrix of `work` that holds the result, or NULL if A is too large or not finite."""
    cdef real* powers = work.powers
    cdef index stride = padded_stride(size), area = size * stride, i, j, s, steps, terms
    cdef real* square = powers + area
    cdef double series[MOST_TERMS + MOST_POWERS]
    cdef double bound, root, ratio, power = 1
    cdef real shrink
    cdef vreal a
    symmetric_product(1, powers, powers, 0, powers, square, size)
    bound = sqrt(frobenius(square, size))  # (sum of eigenvalues^4)^(1/4), close above the largest
    if bound < 1e-3:
        return small_log(powers, square, size)
    bound *= 1.001
    root = sqrt(1 + bound)
    ratio = (root - 1) / (root + 1)
    terms = series_length(ratio, tolerance * min(1.0, bound))
    if terms > MOST_TERMS:
        return NULL
    s = min(<index>MOST_POWERS, <index>(sqrt(terms) + 0.5))
    steps = (terms + s - 1) // s
    series[0] = 2 * log((root + 1) / 2)
    for i in range(1, steps * s):
        power *= -ratio
        series[i] = -2 * power / i
    for j in range(steps - 1, 0, -1):  # T_(js+i) = 2 T_i T_js - T_(js-i)
        for i in range(1, s):
            series[j * s - i] -= series[j * s + i]
            series[j * s + i] *= 2

    shrink = 2 / bound
    for j from 0 <= j < area by LANES:
        a = v_load(powers + j) * v_splat(shrink)
        v_store(powers + j, a)
        v_store(square + j, v_load(square + j) * v_splat(2 * shrink * shrink) - v_splat(4) * a)
    for i in range(size):
        powers[i * stride + i] -= 1
        square[i * stride + i] += 1
    for i in range(2, s):
        symmetric_product(2, powers, powers + (i - 1) * area, -1, powers + (i - 2) * area, powers + i * area, size)

    cdef real* newer = work.newer
    cdef real* older = work.older
    combine_powers(powers, series + (steps - 1) * s, s, NULL, newer, size)
    mirror_lower(newer, stride, size)
    for j in range(steps - 2, -1, -1):
        combine_powers(powers, series + j * s, s, older if j < steps - 2 else NULL, older, size)
        symmetric_product(2 if j else 1, powers + (s - 1) * area, newer, 1, older, older, size)
        newer, older = older, newer
    return newer


cdef real* small_log(real* a, const real* square, index size) noexcept nogil:
    """A - A^2/2, which keeps a zero matrix exactly zero."""
    cdef index j
    for j from 0 <= j < size * padded_stride(size) by LANES:
        v_store(a + j, v_load(a + j) - v_splat(0.5) * v_load(square + j))
    return a


cdef bint log_triangle(
    const real* lower, index lower_stride, index width, double tolerance, const LogWork* work, float* out,
) noexcept nogil:
    cdef index size = round_up(width, LANES), stride = padded_stride(size), i, j
    cdef real* matrix = work.powers
    cdef real* result
    memset(matrix, 0, size * stride * sizeof(real))
    for i in range(width):
        memcpy(matrix + i * stride, lower + i * lower_stride, (i + 1) * sizeof(real))
        for j in range(i - i % LANES, i):
            matrix[j * stride + i] = lower[i * lower_stride + j]
    mirror_lower(matrix, stride, size)
    result = log_one_plus(work, size, tolerance)
    if result == NULL:
        return False
    for i in range(width):
        out[0] = result[i * stride + i]
        for j in range(1, width - i):
            out[j] = <real>M_SQRT2 * result[i * stride + i + j]
        out += width - i
    return True


def log_triangles(const real[:, :, :] matrices, float[:, :] out, double tolerance, int threads):
    """Row c of `out` gets the upper triangle of log(I + matrices[c]), times sqrt(2) off the diagonal.

    Reads lower triangles. Returns which matrices were done; the others need an eigendecomposition.
    """
    cdef index cells = matrices.shape[0], width = matrices.shape[1], size = round_up(width, LANES), c
    require(matrices.shape[2] == width and out.shape[0] == cells and out.shape[1] == width * (width + 1) // 2)
    require(width < 2 or (matrices.strides[2] == sizeof(real) and out.strides[1] == sizeof(float)))
    threads = max(1, min(threads, cells))
    cdef index area = size * padded_stride(size)
    cdef Scratch scratch = Scratch()
    cdef LogWork* works = <LogWork*>scratch.take(threads, sizeof(LogWork))
    for c in range(threads):
        works[c].powers = scratch.reals(MOST_POWERS * area)
        works[c].newer = scratch.reals(area)
        works[c].older = scratch.reals(area)
    cdef unsigned mode
    done_array = np.empty(cells, np.uint8)
    cdef uint8_t[::1] done = done_array
    for c in prange(cells, nogil=True, num_threads=threads, schedule="dynamic"):
        mode = flush_subnormals()
        done[c] = log_triangle(
            &matrices[c, 0, 0], matrices.strides[1] // <index>sizeof(real), width, tolerance,
            works + threadid(), &out[c, 0],
        )
        restore_subnormals(mode)
    return done_array.view(bool)
