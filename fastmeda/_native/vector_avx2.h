/* AVX2 with FMA: 16 registers of 32 bytes. */
#define VECTOR_BYTES 32
#define TILE_ROWS 6
#define DOT_ROWS 2
#define X86(name) _mm256_##name

#include "vector_common.h"
#include "vector_compare.h"
#include "vector_x86.h"

PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) {
    return X86_REAL(movemask)((vreal)(a > b));
}

#if FASTMEDA_BITS == 32
PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) {
    __m256i whole = _mm256_cvttps_epi32(v);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(shorts, shorts));
}

#define CAN_FUSE_PAIRS 1

/* Two instructions in one statement: left apart, GCC spills the tile. */
PRIMITIVE vint p_add_dot(vint sums, vpairs a, vpairs b) {
    vint dots;
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(dots) : "x"(a), "x"(b));
    return sums;
}
#else
PRIMITIVE vreal v_load_floats(const float *p) {
    return _mm256_cvtps_pd(_mm_loadu_ps(p));
}
#endif
