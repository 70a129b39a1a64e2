/* AVX-512: 32 registers of 64 bytes, and comparisons that give bit masks. */
#define VECTOR_BYTES 64
#define TILE_ROWS 8
#define DOT_ROWS 4
#define X86(name) _mm512_##name

#include "vector_common.h"
#include "vector_x86.h"

#if FASTMEDA_BITS == 32
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}

PRIMITIVE vint i_count_above(vint counts, vreal a, vreal b) {
    return (vint)_mm512_mask_sub_epi32((vx86)counts, v_greater_mask(a, b), (vx86)counts, _mm512_set1_epi32(-1));
}

PRIMITIVE vreal v_load_octets(const real *p, intptr_t gap) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(o_load(p)), o_load(p + gap), 1);
}

PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) {
    _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(v)));
}

/* Some AVX-512 processors lack VNNI, so its one instruction is spelt out and chosen at run time. */
#define CAN_FUSE_PAIRS __builtin_cpu_supports("avx512vnni")

PRIMITIVE vint p_add_dot(vint sums, vpairs a, vpairs b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#else
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ);
}

PRIMITIVE vint i_count_above(vint counts, vreal a, vreal b) {
    return (vint)_mm512_mask_sub_epi64((vx86)counts, v_greater_mask(a, b), (vx86)counts, _mm512_set1_epi64(-1));
}

PRIMITIVE vreal v_load_floats(const float *p) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(p));
}
#endif

PRIMITIVE vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no) {
    return X86_REAL(mask_blend)(v_greater_mask(a, b), no, yes);
}

PRIMITIVE vbytes b_count_above(vbytes counts, vbytes a, vbytes b) {
    __mmask64 above = _mm512_cmpgt_epu8_mask((vx86)a, (vx86)b);
    return (vbytes)_mm512_mask_sub_epi8((vx86)counts, above, (vx86)counts, _mm512_set1_epi8(-1));
}
