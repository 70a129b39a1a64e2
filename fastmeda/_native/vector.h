/* One-line vector primitives. The compiler's flags choose the width; FASTMEDA_BITS the precision. */
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86(name) _mm_##name
#else
#define VECTOR_BYTES 16
#endif

#if FASTMEDA_BITS == 32
typedef float real;
typedef int32_t real_bits;
typedef uint32_t wrapping_bits;
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define X86_REAL(name) X86(name##_ps)
#else
typedef double real;
typedef int64_t real_bits;
typedef uint64_t wrapping_bits;
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define X86_REAL(name) X86(name##_pd)
#endif

#define LANES (VECTOR_BYTES * 8 / FASTMEDA_BITS)
#define OCTET_LANES (LANES < 8 ? LANES : 8)
#define TILE_ROWS (VECTOR_BYTES == 64 ? 8 : 6)
#define DOT_ROWS (VECTOR_BYTES == 64 ? 4 : 2)

#define VECTOR(type, name, bytes) typedef type name __attribute__((vector_size(bytes)))
#define UNALIGNED(type, name, bytes) VECTOR(type, name, bytes) __attribute__((aligned(1), may_alias))
VECTOR(real, vreal, VECTOR_BYTES);
VECTOR(real, voctet, OCTET_LANES * sizeof(real));
VECTOR(real_bits, vbits, VECTOR_BYTES);
VECTOR(wrapping_bits, vwrapping, VECTOR_BYTES);
VECTOR(int8_t, vbytes, VECTOR_BYTES);
VECTOR(uint8_t, vubytes, VECTOR_BYTES);
VECTOR(int32_t, vint32, VECTOR_BYTES);
UNALIGNED(real, vreal_u, VECTOR_BYTES);
UNALIGNED(real, voctet_u, OCTET_LANES * sizeof(real));
UNALIGNED(float, vfloats_u, LANES * 4);

#define LANES_2(f, n, at) f(at, n), f(at + 1, n)
#define LANES_4(f, n, at) LANES_2(f, n, at), LANES_2(f, n, at + 2)
#define LANES_8(f, n, at) LANES_4(f, n, at), LANES_4(f, n, at + 4)
#if LANES == 16
#define EACH_LANE(f, n) LANES_8(f, n, 0), LANES_8(f, n, 8)
#elif LANES == 8
#define EACH_LANE(f, n) LANES_8(f, n, 0)
#elif LANES == 4
#define EACH_LANE(f, n) LANES_4(f, n, 0)
#else
#define EACH_LANE(f, n) LANES_2(f, n, 0)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vbits){__VA_ARGS__})
#endif
#define ZIPPED(i, from) ((from) + (i) / 2 + (i) % 2 * LANES)
#define SWAPPED(i, distance) (((i) ^ (distance)) % LANES)
#define NUMBERED(i, unused) (i)

#define PRIMITIVE static inline __attribute__((always_inline))
#define v_swap(v, distance) SHUFFLE(v, v, EACH_LANE(SWAPPED, distance))
#define lowest_bit(mask) __builtin_ctz(mask)
#define prefetch(p) __builtin_prefetch(p)
PRIMITIVE vreal v_load(const void *p) { return *(const vreal_u *)p; }
PRIMITIVE void v_store(void *p, vreal v) { *(vreal_u *)p = v; }
PRIMITIVE vreal v_splat(real x) { return x - (vreal){0}; }
PRIMITIVE vreal v_lane_numbers(void) { return (vreal){EACH_LANE(NUMBERED, 0)}; }
PRIMITIVE real v_first(vreal v) { return v[0]; }
PRIMITIVE vreal v_zip_low(vreal a, vreal b) { return SHUFFLE(a, b, EACH_LANE(ZIPPED, 0)); }
PRIMITIVE vreal v_zip_high(vreal a, vreal b) { return SHUFFLE(a, b, EACH_LANE(ZIPPED, LANES / 2)); }
PRIMITIVE vreal v_abs(vreal v) { return (vreal)((vbits)v & ~(vbits)v_splat(-0.0)); }
PRIMITIVE vreal v_with_sign(vreal v, vreal of) { return (vreal)((vbits)v | ((vbits)of & (vbits)v_splat(-0.0))); }
PRIMITIVE vreal v_add_bits(vreal a, vreal b) { return (vreal)((vwrapping)a + (vwrapping)b); }
PRIMITIVE vreal v_mantissa(vreal v) { return (vreal)(((vbits)v & (((real_bits)1 << MANTISSA_BITS) - 1)) | (vbits)v_splat(1)); }
PRIMITIVE vreal v_exponent(vreal v) { return __builtin_convertvector(((vbits)v >> MANTISSA_BITS) - EXPONENT_BIAS, vreal); }
PRIMITIVE vreal v_low_bits_to_exponent(vreal v) { return (vreal)((vwrapping)v << MANTISSA_BITS); }
PRIMITIVE vreal v_from_integers(vreal v) { return __builtin_convertvector((vbits)v, vreal); }
PRIMITIVE vreal v_to_pairs(vreal low, vreal high) { return (vreal)(((vwrapping)__builtin_convertvector(low, vbits) & 0xffff) | (vwrapping)__builtin_convertvector(high, vbits) << 16); }
PRIMITIVE voctet o_load(const real *p) { return *(const voctet_u *)p; }
PRIMITIVE void o_store(real *p, voctet v) { *(voctet_u *)p = v; }
PRIMITIVE voctet o_splat(real x) { return x - (voctet){0}; }

#ifdef X86
#include <immintrin.h>
VECTOR(long long, vx86, VECTOR_BYTES);
PRIMITIVE vreal v_min(vreal a, vreal b) { return X86_REAL(min)(a, b); }
PRIMITIVE vreal v_max(vreal a, vreal b) { return X86_REAL(max)(a, b); }
PRIMITIVE vreal v_sqrt(vreal v) { return X86_REAL(sqrt)(v); }
PRIMITIVE vreal v_dot_pairs(vreal a, vreal b) { return (vreal)X86(madd_epi16)((vx86)a, (vx86)b); }
PRIMITIVE unsigned flush_subnormals(void) { unsigned old = _mm_getcsr(); _mm_setcsr(old | 0x8040); return old; }
PRIMITIVE void restore_subnormals(unsigned old) { _mm_setcsr(old); }
#else
PRIMITIVE vreal v_min(vreal a, vreal b) { return (vreal)(((a < b) & (vbits)a) | (~(a < b) & (vbits)b)); }
PRIMITIVE vreal v_max(vreal a, vreal b) { return (vreal)(((a > b) & (vbits)a) | (~(a > b) & (vbits)b)); }
PRIMITIVE vreal v_sqrt(vreal v) { for (int i = 0; i < LANES; i++) v[i] = __builtin_sqrt(v[i]); return v; }
PRIMITIVE vreal v_dot_pairs(vreal a, vreal b) { vint32 x = (vint32)a, y = (vint32)b; return (vreal)((((x & 0xffff) ^ 0x8000) - 0x8000) * (((y & 0xffff) ^ 0x8000) - 0x8000) + (x >> 16) * (y >> 16)); }
PRIMITIVE unsigned flush_subnormals(void) { return 0; }
PRIMITIVE void restore_subnormals(unsigned old) { (void)old; }
#endif

/* Some AVX-512 processors lack VNNI, so its one instruction is spelt out and chosen at run time. */
#if VECTOR_BYTES == 64
#define CAN_FUSE_PAIRS __builtin_cpu_supports("avx512vnni")
PRIMITIVE vreal v_add_dot_pairs(vreal n, vreal a, vreal b) { __asm__("vpdpwssd %2, %1, %0" : "+v"(n) : "v"(a), "v"(b)); return n; }
#elif VECTOR_BYTES == 32 /* Two instructions in one statement: left apart, GCC spills the tile. */
#define CAN_FUSE_PAIRS 1
PRIMITIVE vreal v_add_dot_pairs(vreal n, vreal a, vreal b) { vreal t; __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(n), "=&x"(t) : "x"(a), "x"(b)); return n; }
#else
#define CAN_FUSE_PAIRS 0
PRIMITIVE vreal v_add_dot_pairs(vreal n, vreal a, vreal b) { return v_add_bits(n, v_dot_pairs(a, b)); }
#endif

/* Unsigned bytes are compared as signed ones, after flipping the top bit. */
PRIMITIVE vbytes as_signed(vreal v) { return (vbytes)v ^ (int8_t)-128; }
#if VECTOR_BYTES == 64
#if FASTMEDA_BITS == 32
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
PRIMITIVE vreal v_load_floats(const float *p) { return v_load(p); }
PRIMITIVE vreal v_load_octets(const real *p, intptr_t gap) { return _mm512_insertf32x8(_mm512_castps256_ps512(o_load(p)), o_load(p + gap), 1); }
PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) { _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(v))); }
PRIMITIVE vreal v_count_above(vreal n, vreal a, vreal b) { return (vreal)_mm512_mask_sub_epi32((vx86)n, v_greater_mask(a, b), (vx86)n, _mm512_set1_epi32(-1)); }
#else
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) { return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ); }
PRIMITIVE vreal v_load_floats(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
PRIMITIVE vreal v_count_above(vreal n, vreal a, vreal b) { return (vreal)_mm512_mask_sub_epi64((vx86)n, v_greater_mask(a, b), (vx86)n, _mm512_set1_epi64(-1)); }
#endif
PRIMITIVE vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no) { return X86_REAL(mask_blend)(v_greater_mask(a, b), no, yes); }
PRIMITIVE vreal v_count_bytes_above(vreal n, vreal a, vreal b) { return (vreal)_mm512_mask_sub_epi8((vx86)n, _mm512_cmpgt_epu8_mask((vx86)a, (vx86)b), (vx86)n, _mm512_set1_epi8(-1)); }
#else
PRIMITIVE vreal v_if_greater(vreal a, vreal b, vreal yes, vreal no) { return (vreal)(((a > b) & (vbits)yes) | (~(a > b) & (vbits)no)); }
PRIMITIVE vreal v_count_above(vreal n, vreal a, vreal b) { return (vreal)((vbits)n - (a > b)); }
PRIMITIVE vreal v_count_bytes_above(vreal n, vreal a, vreal b) { return (vreal)((vubytes)n - (vubytes)(as_signed(a) > as_signed(b))); }
PRIMITIVE vreal v_load_octets(const real *p, intptr_t gap) { (void)gap; return v_load(p); }
#if VECTOR_BYTES == 32 && FASTMEDA_BITS == 64
PRIMITIVE vreal v_load_floats(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
#else
PRIMITIVE vreal v_load_floats(const float *p) { return __builtin_convertvector(*(const vfloats_u *)p, vreal); }
#endif
#ifdef X86
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) { return X86_REAL(movemask)((vreal)(a > b)); }
#else
PRIMITIVE unsigned v_greater_mask(vreal a, vreal b) { unsigned m = 0; for (int i = 0; i < LANES; i++) m |= (a[i] > b[i]) << i; return m; }
#endif
#if VECTOR_BYTES == 32 && FASTMEDA_BITS == 32
PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) { __m256i i = _mm256_cvttps_epi32(v); __m128i h = _mm_packs_epi32(_mm256_castsi256_si128(i), _mm256_extracti128_si256(i, 1)); _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(h, h)); }
#else
PRIMITIVE void v_store_bytes(uint8_t *p, vreal v) { vbits i = __builtin_convertvector(v, vbits); for (int lane = 0; lane < LANES; lane++) p[lane] = i[lane]; }
#endif
#endif
