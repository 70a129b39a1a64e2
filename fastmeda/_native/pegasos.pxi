# Pegasos for many one-vs-all problems in one reading of the data.
#
# With eta_t = 1 / (1 + lambda t), the shrinking factors telescope: w_t = eta_t v_t, where v_t is the plain
# sum of y x over the margin violations so far. For a block of samples, the scores against v and the block's
# own Gram matrix are enough to replay the sequential algorithm exactly. Threads take slices of the features,
# whose partial products are added in a fixed order.

cdef enum:
    DOT_COLUMNS = 6
    MOST_BLOCK = 48
    SLICE_WIDTH = 2048  # at most, so that a block of one slice stays in cache
    SHARED_REPLAY = 32  # from this many problems, threads share the replay too


cdef struct Slice:
    # The first slice's scores and Gram matrix end up as the totals of all slices.
    real* block   # (block_size, pitch): these features of the samples, zero beyond the data's width
    real* scores  # (problems, block_size): their products with v
    real* gram    # (block_size, block_size): their products with each other, above the diagonal


cdef struct Pegasos:
    Rows source
    const real* centre
    real gain
    double bias_rate
    const double* alphas
    double* biases
    double* losses
    index problems, stride, slices, slice_width, block_size  # stride: the width padded to whole cache lines
    index pitch            # of a block's rows: a line more than a slice, so that they fall in different cache sets
    real* sums             # (problems, stride): v
    Slice* parts           # (slices,)
    int32_t* n_violations  # (problems,), in the last block
    int32_t* violators     # (problems, block_size): their places in the block
    real* coefficients     # (problems, block_size): y times the cost, for each of them


cdef inline void dot_tile(
    const real* a, index a_stride, int rows, const real* b, index b_stride, index columns, index depth,
    real* out, index out_stride,
) noexcept nogil:
    cdef vreal sums[MOST_DOT_ROWS][DOT_COLUMNS]
    cdef vreal left[MOST_DOT_ROWS]
    cdef vreal right
    cdef const real* b_rows[DOT_COLUMNS]
    cdef index d
    cdef int r, c
    for c in range(DOT_COLUMNS):
        b_rows[c] = b + min(c, columns - 1) * b_stride
        for r in range(rows):
            sums[r][c] = v_splat(0)
    for d from 0 <= d < depth by LANES:
        for r in range(rows):
            left[r] = v_load(a + r * a_stride + d)
        for c in range(DOT_COLUMNS):
            right = v_load(b_rows[c] + d)
            for r in range(rows):
                sums[r][c] = sums[r][c] + left[r] * right
    for c in range(DOT_COLUMNS):
        if c < columns:
            for r in range(rows):
                out[r * out_stride + c] = v_first(v_total(sums[r][c]))


cdef void dot_products(
    const real* a, index a_stride, index rows, const real* b, index b_stride, index columns, index depth,
    real* out, index out_stride, bint upper,
) noexcept nogil:
    """out[i, j] = <a[i], b[j]>; if `upper`, at least for j > i. The depth is in whole vectors.

    Tiles of any height sum in one order, so a problem's scores do not depend on the others in its group.
    """
    cdef index i = 0, j
    cdef bint tall
    while i < rows:
        tall = i + DOT_ROWS <= rows
        for j from (i + 1 if upper else 0) <= j < columns by DOT_COLUMNS:
            if tall:
                dot_tile(a + i * a_stride, a_stride, DOT_ROWS, b + j * b_stride, b_stride, columns - j, depth,
                         out + i * out_stride + j, out_stride)
            else:
                dot_tile(a + i * a_stride, 0, 1, b + j * b_stride, b_stride, columns - j, depth,
                         out + i * out_stride + j, 0)
        i += <index>DOT_ROWS if tall else 1


cdef void advance_slice(const Pegasos* p, index part, const index* rows, index count) noexcept nogil:
    """On one slice of the features: apply the last block's updates, then load and score the next block."""
    cdef index first = part * p.slice_width, depth = min(p.slice_width, p.stride - first), pitch = p.pitch
    cdef index size = p.block_size, n_violations, c, i, j
    cdef real* block = p.parts[part].block
    cdef const int32_t* violators
    cdef const real* coefficients
    cdef real* sums
    cdef vreal total
    for c in range(p.problems):
        n_violations = p.n_violations[c]
        if n_violations == 0:
            continue
        violators = p.violators + c * size
        coefficients = p.coefficients + c * size
        sums = p.sums + c * p.stride + first
        for j from 0 <= j < depth by LANES:
            total = v_load(sums + j)
            for i in range(n_violations):
                total = total + v_splat(coefficients[i]) * v_load(block + violators[i] * pitch + j)
            v_store(sums + j, total)
    for i in range(count):
        load_row(&p.source, rows[i], first, min(depth, p.source.width - first), p.centre + first, p.gain,
                 block + i * pitch)
    dot_products(p.sums + first, p.stride, p.problems, block, pitch, count, depth, p.parts[part].scores, size, False)
    dot_products(block, pitch, count, block, pitch, count, depth, p.parts[part].gram, size, True)


cdef inline void add_values(real* totals, const real* values, index first, index last) noexcept nogil:
    cdef index j
    for j in range(first, last):
        totals[j] += values[j]


cdef void replay(
    const Pegasos* p, index first, index last, index count, double t,
    const real* targets,    # IN  (count, problems): y times the sample's cost
) noexcept nogil:
    """Take the block's steps in problems first to last."""
    cdef index size = p.block_size, n_violations, part, c, i, j
    cdef const real* gram = p.parts[0].gram
    cdef const double* alphas = p.alphas
    cdef double rates[MOST_BLOCK + 1]
    cdef double margin
    cdef real* scores
    cdef real target
    for part in range(1, p.slices):
        add_values(p.parts[0].scores, p.parts[part].scores, first * size, last * size)
    for c in range(first, last):
        if c == first or alphas[c] != alphas[c - 1]:
            for i in range(count + 1):
                rates[i] = 1 / (1 + alphas[c] * (t + i))
        scores = p.parts[0].scores + c * size
        n_violations = 0
        for i in range(count):
            target = targets[i * p.problems + c]
            margin = (rates[i] * scores[i] + p.biases[c]) * (1 if target > 0 else -1)
            if margin < 1 and target != 0:
                p.losses[c] += fabs(target) * (1 - margin)
                p.biases[c] += p.bias_rate * rates[i + 1] * target
                p.coefficients[c * size + n_violations] = target
                p.violators[c * size + n_violations] = i
                n_violations += 1
                for j in range(i + 1, count):
                    scores[j] += target * gram[i * size + j]
        p.n_violations[c] = n_violations


cdef void take_block(
    const Pegasos* p, const index* rows, index count, double t, const real* targets, int threads,
) noexcept nogil:
    cdef index part
    # A fit on millions of narrow rows comes here every few rows, and even a team of one costs more than they do.
    if threads == 1:
        for part in range(p.slices):
            advance_slice(p, part, rows, count)
    else:
        for part in prange(p.slices, num_threads=threads, schedule="static"):
            advance_slice(p, part, rows, count)
    for part in range(1, p.slices):
        add_values(p.parts[0].gram, p.parts[part].gram, 0, count * p.block_size)
    if threads == 1 or p.problems < SHARED_REPLAY:
        replay(p, 0, p.problems, count, t, targets)
    else:
        for part in prange(threads, num_threads=threads, schedule="static"):
            replay(p, part * p.problems // threads, (part + 1) * p.problems // threads, count, t, targets)


def pegasos_steps(
    X, const index[::1] rows, const real[:, ::1] targets, const real[::1] centre, double gain,
    const double[::1] alphas, double bias_rate, double t, index block_size,
    real[:, ::1] sums, double[::1] biases, double[::1] losses, int threads,
):
    """Feed X[rows], as (x - centre) gain, to every problem. `t` samples came before them."""
    cdef Rows source = rows_of(X)
    cdef index problems = sums.shape[0], stride = sums.shape[1], n = rows.shape[0], first = 0, count, ahead, offset
    require(stride == round_up(source.width, LINE_REALS) and centre.shape[0] == source.width)
    require(0 < block_size <= MOST_BLOCK)
    require(targets.shape[0] == n and targets.shape[1] == problems)
    require(alphas.shape[0] == biases.shape[0] == losses.shape[0] == problems)
    cdef index slices = 1, part
    if stride > SLICE_WIDTH // 2:  # an even number, which two threads share equally
        slices = round_up((stride + SLICE_WIDTH - 1) // SLICE_WIDTH, 2)
    cdef index slice_width = round_up((stride + slices - 1) // slices, LINE_REALS)
    cdef index pitch = slice_width + LINE_REALS
    slices = (stride + slice_width - 1) // slice_width
    threads = min(threads, slices)
    cdef Scratch scratch = Scratch()
    cdef Slice* parts = <Slice*>scratch.take(slices, sizeof(Slice))
    for part in range(slices):
        parts[part].block = scratch.reals(block_size * pitch)
        parts[part].scores = scratch.zeros(problems * block_size)
        parts[part].gram = scratch.zeros(block_size * block_size)
    cdef Pegasos p = Pegasos(
        source=source, centre=&centre[0], gain=gain, bias_rate=bias_rate,
        alphas=&alphas[0], biases=&biases[0], losses=&losses[0],
        problems=problems, stride=stride, slices=slices, slice_width=slice_width, block_size=block_size, pitch=pitch,
        sums=&sums[0, 0], parts=parts,
        n_violations=<int32_t*>scratch.take_zeros(problems, sizeof(int32_t)),
        violators=<int32_t*>scratch.take(problems * block_size, sizeof(int32_t)),
        coefficients=scratch.reals(problems * block_size),
    )
    # Narrow rows would wait for memory. After a few lines, the processor fetches a wide one ahead by itself.
    cdef index fetched = min(source.width * source.itemsize + CACHE_LINE - 1, 8 * CACHE_LINE)
    with nogil:
        # Only the last slice has columns past the data's width.
        memset(parts[slices - 1].block, 0, block_size * pitch * sizeof(real))
        while first < n:
            count = min(block_size, n - first)
            for ahead in range(first + 2 * count, min(first + 3 * count, n)):
                for offset from 0 <= offset < fetched by CACHE_LINE:
                    prefetch(source.data + rows[ahead] * source.stride + offset)
            take_block(&p, &rows[first], count, t + first, &targets[first, 0], threads)
            first += count
        take_block(&p, NULL, 0, t, NULL, threads)  # applies the last updates


cdef void blend(real* average, const real* sums, index count, real keep, real weight) noexcept nogil:
    cdef index j
    for j from 0 <= j < count by LANES:
        v_store(average + j, v_splat(keep) * v_load(average + j) + v_splat(weight) * v_load(sums + j))


def blend_rows(real[:, ::1] average, const real[:, ::1] sums, const double[::1] rates, double share, int threads):
    """average += share (rates sums - average). Threads split the columns, as they do when they write `sums`."""
    cdef index c, first, width = sums.shape[1], part = round_up((width + threads - 1) // threads, LINE_REALS)
    require(average.shape[0] == sums.shape[0] == rates.shape[0] and average.shape[1] == width)
    require(width % LINE_REALS == 0)
    for first in prange(0, width, part, nogil=True, num_threads=threads, schedule="static"):
        for c in range(sums.shape[0]):
            blend(&average[c, first], &sums[c, first], min(part, width - first), 1 - share, share * rates[c])


cdef void add_moments(const real* line, index width, double* sums, double* squares) noexcept nogil:
    cdef index j
    cdef double x
    for j in range(width):
        x = line[j]
        sums[j] += x
        squares[j] += x * x


def column_moments(X, const index[::1] rows, const real[::1] anchor, double[::1] sums, double[::1] squares,
                   int threads):
    """Add the column sums of X[rows] - anchor, and of its squares."""
    cdef Rows source = rows_of(X)
    # A thread's columns are enough to pay for reading every row, and few enough that their sums stay in cache.
    threads = min(threads, source.width // 256 + 1)
    cdef index first, width, i, parts = round_up(source.width // 4096 + 1, threads)
    cdef index part = round_up((source.width + parts - 1) // parts, LINE_REALS)
    require(anchor.shape[0] == sums.shape[0] == squares.shape[0] == source.width)
    cdef Scratch scratch = Scratch()
    cdef real* lines = scratch.reals(threads * part)  # (threads, part): one row's share of the columns
    cdef real* line
    for first in prange(0, source.width, part, nogil=True, num_threads=threads):
        line = lines + threadid() * part
        width = min(part, source.width - first)
        for i in range(rows.shape[0]):
            load_row(&source, rows[i], first, width, &anchor[first], 1, line)
            add_moments(line, width, &sums[first], &squares[first])
