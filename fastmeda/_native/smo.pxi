# The SVM dual by sequential minimal optimisation, with second-order choice of the pair (Fan, Chen and Lin).
#
# With beta = y alpha in [low, high], maximise y.beta - beta'K beta / 2 subject to sum beta = 0.
# The gradient is g = y - K beta. Each step raises beta_i and lowers beta_j by the same amount.

ctypedef fused gram_entry:
    float
    double


cdef enum:
    PAGE_BYTES = 4096


cdef struct SmoWork:
    # Each is (n in whole vectors,), for the problem in hand.
    real* gradient
    real* rise  # 0 where beta can rise, else -inf
    real* fall  # 0 where beta can fall, else -inf


cdef struct Choice:
    vreal value, place


cdef inline vreal load_gram(const gram_entry* row, index t, index n) noexcept nogil:
    cdef real tail[MOST_LANES]
    cdef index i
    if t + LANES > n:
        for i in range(LANES):
            tail[i] = row[t + i] if t + i < n else 0
        return v_load(tail)
    if gram_entry is float:
        return v_load_floats(row + t)
    else:
        return v_load(<const real*>row + t)


cdef inline void consider(Choice* best, vreal value, vreal place) noexcept nogil:
    best.place = v_if_greater(value, best.value, place, best.place)
    best.value = v_max(value, best.value)


cdef inline index chosen(Choice best) noexcept nogil:
    """The lowest place among the best values."""
    return <index>-v_first(v_largest(v_if_greater(v_largest(best.value), best.value, v_splat(-INFINITY), -best.place)))


cdef bint improve(
    const gram_entry* gram, index n,       # IN  (n, n)
    const real* diagonal,                  # IN  (padded,)
    const double* bounds,                  # IN  (n,): y times the cost, so beta lies between this and 0
    double* beta,                          # IN OUT (n,)
    real* gradient,                        # IN OUT (padded,)
    real* rise, real* fall,                # scratch (padded,): 0 where beta can move that way, else -inf
    double tolerance, index steps,
) noexcept nogil:
    """Take at most `steps` steps. Returns whether the optimality gap is under the tolerance."""
    cdef vreal g, place, gap, curvature, lowest, top, own, move, zero = v_splat(0)
    cdef Choice best
    cdef index t, i = 0, j = 0, taken
    cdef double step = 0, room_i, room_j
    for t in range(round_up(n, LANES)):
        rise[t] = 0 if t < n and beta[t] < max(bounds[t], 0) else -INFINITY
        fall[t] = 0 if t < n and beta[t] > min(bounds[t], 0) else -INFINITY
    for taken in range(steps + 1):
        lowest = v_splat(-INFINITY)
        place = v_lane_numbers()
        move = v_splat(step)
        best = Choice(lowest, zero)
        for t from 0 <= t < n by LANES:
            g = v_load(gradient + t) - move * (load_gram(gram + i * n, t, n) - load_gram(gram + j * n, t, n))
            v_store(gradient + t, g)
            consider(&best, g + v_load(rise + t), place)
            lowest = v_max(lowest, v_load(fall + t) - g)
            place = place + v_splat(LANES)
        top = v_largest(best.value)
        if not v_first(top + v_largest(lowest)) >= tolerance:
            return True
        if taken == steps:
            break
        i = chosen(best)
        best = Choice(v_splat(-1), zero)
        place = v_lane_numbers()
        own = v_splat(diagonal[i])
        for t from 0 <= t < n by LANES:
            gap = v_max(top - v_load(gradient + t), zero)
            curvature = v_max(own + v_load(diagonal + t) - v_splat(2) * load_gram(gram + i * n, t, n), v_splat(1e-12))
            consider(&best, gap * gap / curvature + v_load(fall + t), place)
            place = place + v_splat(LANES)
        j = chosen(best)
        room_i = max(bounds[i], 0) - beta[i]
        room_j = beta[j] - min(bounds[j], 0)
        step = (gradient[i] - gradient[j]) / max(diagonal[i] + diagonal[j] - 2.0 * gram[i * n + j], 1e-12)
        step = min(step, room_i, room_j)
        beta[i] = max(bounds[i], 0) if step == room_i else beta[i] + step
        beta[j] = min(bounds[j], 0) if step == room_j else beta[j] - step
        rise[i] = -INFINITY if step == room_i else 0
        fall[i] = 0
        rise[j] = 0
        fall[j] = -INFINITY if step == room_j else 0
    return False


def smo_steps(
    gram, const double[:, ::1] bounds, double[:, ::1] beta, double[:, ::1] gradient, uint8_t[::1] solved,
    double tolerance, index steps, int threads,
):
    """Advance every unsolved problem (a row of bounds, beta and gradient) on one shared Gram matrix."""
    cdef Rows matrix = rows_of(gram)
    cdef index n = matrix.count, padded = round_up(n, LANES), problems = bounds.shape[0], p
    require(matrix.width == n and matrix.itemsize >= 4 and (n < 2 or matrix.stride == n * matrix.itemsize))
    require(bounds.shape[1] == beta.shape[1] == gradient.shape[1] == n)
    require(beta.shape[0] == gradient.shape[0] == solved.shape[0] == problems)
    cdef Scratch scratch = Scratch()
    cdef real* zero = scratch.zeros(1)
    cdef real* diagonal = scratch.zeros(padded)
    for p in range(n):
        load_row(&matrix, p, p, 1, zero, 1, diagonal + p)
    cdef SmoWork* works = <SmoWork*>scratch.take(threads, sizeof(SmoWork))
    for p in range(threads):
        scratch.take(PAGE_BYTES, 1)  # a gap, or the prefetcher runs on into lines that another thread writes
        works[p].gradient = scratch.zeros(padded)
        works[p].rise = scratch.reals(padded)
        works[p].fall = scratch.reals(padded)
    cdef SmoWork* work
    for p in prange(problems, nogil=True, num_threads=threads, schedule="dynamic"):
        if solved[p]:
            continue
        work = works + threadid()
        memcpy(work.gradient, &gradient[p, 0], n * sizeof(real))
        if matrix.itemsize == 4:
            solved[p] = improve(<const float*>matrix.data, n, diagonal, &bounds[p, 0], &beta[p, 0],
                                work.gradient, work.rise, work.fall, tolerance, steps)
        else:
            solved[p] = improve(<const double*>matrix.data, n, diagonal, &bounds[p, 0], &beta[p, 0],
                                work.gradient, work.rise, work.fall, tolerance, steps)
        memcpy(&gradient[p, 0], work.gradient, n * sizeof(real))
