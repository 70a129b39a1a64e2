# Soft statistics under a diagonal Gaussian mixture, for Fisher vectors and for fitting the mixture.
# Posteriors under 1e-6 of the largest are dropped, and that is most of them. So one int16 product of [z, z^2]
# with a table, for standardised descriptors z, bounds every log-density, and only the contenders are computed in full.

cdef enum:
    INT16_NORM = 32000  # of each side of the product, whose sums therefore fit in int32


cdef struct MixtureWork:
    real* block        # (ROW_BLOCK, padded_stride(padded)): descriptors less the centre, zero beyond the width
    int16_t* pairs     # (ROW_BLOCK, padded_stride(padded), 2): their z and z^2
    int32_t* products  # (ROW_BLOCK, the table's stride): of the pairs with each component
    real* ceilings     # (size in whole vectors,): upper bounds on one descriptor's log-densities
    int32_t* chosen    # (ROW_BLOCK, size + 1): contenders; the place after the last is written too
    real* odds         # (size + LANES,): of one descriptor's contenders, and then a vector that ends them
    real* sums         # (size, 2, padded): of q (x - mean) and q (x - mean)^2, over one tile


cdef object pad_to_vectors(values):
    """An aligned copy, with zeros up to whole vectors along the last axis."""
    *others, width = values.shape
    array = aligned_array((*others, round_up(width, LANES)), REAL)
    array[..., :width] = values
    return array


@cython.final
cdef class MixtureTables:
    """The mixture with these weights (size,), means (size, k) and variances (size, k)."""
    cdef index size, width, padded      # components; dimensions, plain and in whole vectors
    cdef const real[::1] centre         # (padded,)
    cdef const real[::1] gains          # (padded,): z = (x - centre) gains
    cdef PairTable table                # each component's weights on [z, z^2], scaled to INT16_NORM
    cdef const real[::1] units          # (size in whole vectors,): a unit of each column of the table, over INT16_NORM
    cdef const real[::1] biases         # the same shape: log-densities at z = 0
    cdef const real[::1] peaks          # the same shape: log-densities at the means
    cdef const real[:, ::1] means       # (size, padded), less the centre
    cdef const real[:, ::1] narrowness  # (size, padded): 1 / deviations

    def __cinit__(self, weights, means, variances):
        require(means.ndim == 2 and means.size > 0 and variances.shape == means.shape)
        self.size, self.width = means.shape
        require(weights.shape == (self.size,))
        self.padded = round_up(self.width, LANES)
        shares = weights / weights.sum()
        centre = (shares @ means).astype(REAL)
        centred = means - centre
        spread = np.sqrt(shares @ (variances + centred**2))
        # The log-density is bias + weighting . (z, z^2), for z = (x - centre) / spread.
        weighting = np.dstack([centred * spread / variances, -0.5 * spread**2 / variances]).reshape(self.size, -1)
        peaks = np.log(weights) - 0.5 * np.log(variances / spread**2).sum(axis=1)
        units = np.linalg.norm(weighting, axis=1) / <int>INT16_NORM
        rounded = np.rint(weighting / units[:, None]).astype(np.int16, "C")
        self.table = PairTable(rounded, np.zeros(self.size, np.int32))
        self.centre = pad_to_vectors(centre)
        self.gains = pad_to_vectors(1 / spread)
        self.units = pad_to_vectors(units / <int>INT16_NORM)
        self.biases = pad_to_vectors(peaks - 0.5 * (centred**2 / variances).sum(axis=1))
        self.peaks = pad_to_vectors(peaks)
        self.means = pad_to_vectors(centred)
        self.narrowness = pad_to_vectors(variances**-0.5)

    cdef inline real quantise(self, const real* x, int16_t* pairs) noexcept nogil:
        """Write [z, z^2] scaled to INT16_NORM, and return the norm that it had."""
        cdef const real* gains = &self.gains[0]
        cdef vreal z, scaled, norm = v_splat(1)
        cdef index padded = self.padded, j
        for j from 0 <= j < padded by LANES:
            z = v_load(x + j) * v_load(gains + j)
            norm = norm + z * z * (z * z + v_splat(1))
        norm = v_sqrt(v_total(norm))
        scaled = v_splat(INT16_NORM) / norm
        for j from 0 <= j < padded by LANES:
            z = v_load(x + j) * v_load(gains + j)
            p_store(pairs + 2 * j, p_from_reals(z * scaled, z * scaled * z))
        return v_first(norm)

    cdef inline index find_contenders(
        self, real norm,
        const int32_t* products,  # IN  one row
        real* ceilings,           # scratch
        int32_t* chosen,          # OUT one row
    ) noexcept nogil:
        """List the components whose upper bound comes near the best lower bound. Returns their number."""
        cdef const real* units = &self.units[0]
        cdef const real* biases = &self.biases[0]
        cdef index size = self.size, count = 0, j, _
        # Rounding moves a value by under 1 on one side and 1/2 on the other; Cauchy and Schwarz bound the effect.
        cdef vreal doubt = v_splat(1.6 * sqrt(2 * self.width) * INT16_NORM)
        cdef vreal cutoff = v_splat(-INFINITY), unit, score
        cdef unsigned mask
        for j from 0 <= j < size by LANES:
            unit = v_load(units + j) * v_splat(norm)
            score = i_to_reals(i_load(products + j)) * unit + v_load(biases + j)
            v_store(ceilings + j, score + doubt * unit)
            cutoff = v_max(cutoff, v_if_greater(unit, v_splat(0), score - doubt * unit, cutoff))  # not the spare lanes
        cutoff = v_largest(cutoff) + v_splat(log(1e-6))
        for j from 0 <= j < size by LANES:
            mask = ~v_greater_mask(cutoff, v_load(ceilings + j)) & ((1 << min(<index>LANES, size - j)) - 1)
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
        self, const real* x, const int32_t* chosen, index count,
        real* odds,    # scratch
        real* sums,    # IN OUT (size, 2, padded): of q (x - mean) and q (x - mean)^2
        real* masses,  # IN OUT (size,): of q
    ) noexcept nogil:
        cdef const real* means = &self.means[0, 0]
        cdef const real* narrowness = &self.narrowness[0, 0]
        cdef index padded = self.padded, i, j, c
        cdef vreal best = v_splat(-INFINITY), total = v_splat(0), distance, log_density, q, gap, weighted
        cdef real* first_order
        cdef real* second_order
        for i in range(count):
            c = chosen[i]
            distance = v_splat(0)
            for j from 0 <= j < padded by LANES:
                gap = (v_load(x + j) - v_load(means + c * padded + j)) * v_load(narrowness + c * padded + j)
                distance = distance + gap * gap
            log_density = v_splat(self.peaks[c]) - v_splat(0.5) * v_total(distance)
            odds[i] = v_first(log_density)
            best = v_max(best, log_density)
        v_store(odds + count, v_splat(-INFINITY))
        for j from 0 <= j < count by LANES:
            q = v_exp(v_load(odds + j) - best)
            v_store(odds + j, q)
            total = total + q
        total = v_splat(1) / v_total(total)
        for i in range(count):
            c = chosen[i]
            q = v_splat(odds[i]) * total
            first_order = sums + 2 * c * padded
            second_order = first_order + padded
            masses[c] += v_first(q)
            for j from 0 <= j < padded by LANES:
                gap = v_load(x + j) - v_load(means + c * padded + j)
                weighted = q * gap
                v_store(first_order + j, v_load(first_order + j) + weighted)
                v_store(second_order + j, v_load(second_order + j) + weighted * gap)

    cdef void add_tile(
        self, const Rows* source, const index* order, index first, index last, MixtureWork work,
        real* masses,  # IN OUT (size,)
    ) noexcept nogil:
        cdef index stride = padded_stride(self.padded), places = self.size + 1, count, ahead, i, j
        cdef index found[ROW_BLOCK]
        cdef real norms[ROW_BLOCK]
        while first < last:
            count = min(<index>ROW_BLOCK, last - first)
            for i in range(count):
                load_row(source, row_at(order, first + i), 0, self.width, &self.centre[0], 1, work.block + i * stride)
            for i in range(count):
                norms[i] = self.quantise(work.block + i * stride, work.pairs + 2 * i * stride)
            self.table.apply(work.pairs, 2 * stride, count, work.products)
            for i in range(count):
                ahead = row_at(order, min(first + count + i, last - 1))
                for j from 0 <= j < self.width * source.itemsize by CACHE_LINE:
                    prefetch(source.data + ahead * source.stride + j)
                found[i] = self.find_contenders(
                    norms[i], work.products + i * self.table.stride, work.ceilings, work.chosen + i * places
                )
            for i in range(count):
                self.add_descriptor(
                    work.block + i * stride, work.chosen + i * places, found[i], work.odds, work.sums, masses
                )
            first += count

    cdef MixtureWork new_work(self, Scratch scratch) except *:
        cdef index stride = padded_stride(self.padded)
        cdef MixtureWork work
        work.block = scratch.zeros(ROW_BLOCK * stride)
        work.pairs = <int16_t*>scratch.take(ROW_BLOCK * stride * 2, sizeof(int16_t))
        work.products = <int32_t*>scratch.take(ROW_BLOCK * self.table.stride, sizeof(int32_t))
        work.ceilings = scratch.reals(round_up(self.size, LANES))
        work.chosen = <int32_t*>scratch.take(ROW_BLOCK * (self.size + 1), sizeof(int32_t))
        work.odds = scratch.reals(self.size + LANES)
        work.sums = scratch.reals(self.size * 2 * self.padded)
        return work

    def statistics(self, values, const index[::1] order, const index[::1] starts, int threads):
        """Per tile: sums (2, size, k) of q (x - mean) and q (x - mean)^2, and masses (size,) of q."""
        cdef Rows source = rows_of(values)
        require(source.width == self.width)
        cdef const index* rows = order_of(order)
        cdef index tiles = starts.shape[0] - 1, tile, i
        threads = max(1, min(threads, tiles))
        cdef Scratch scratch = Scratch()
        cdef MixtureWork* works = <MixtureWork*>scratch.take(threads, sizeof(MixtureWork))
        for i in range(threads):
            works[i] = self.new_work(scratch)
        sums_array = np.empty((tiles, 2, self.size, self.width), REAL)
        masses_array = np.zeros((tiles, self.size), REAL)
        cdef real[:, :, :, ::1] sums = sums_array
        cdef real[:, ::1] masses = masses_array
        cdef MixtureWork* work
        cdef unsigned mode
        for tile in prange(tiles, nogil=True, num_threads=threads, schedule="dynamic"):
            work = works + threadid()
            memset(work.sums, 0, self.size * 2 * self.padded * sizeof(real))
            mode = flush_subnormals()
            self.add_tile(&source, rows, starts[tile], starts[tile + 1], work[0], &masses[tile, 0])
            restore_subnormals(mode)
            for i in range(2 * self.size):
                memcpy(&sums[tile, i % 2, i // 2, 0], work.sums + i * self.padded, self.width * sizeof(real))
        return sums_array, masses_array
