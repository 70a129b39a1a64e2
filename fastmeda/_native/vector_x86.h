/* What the x86 levels share. X86(name) is the intrinsic of that name at the level's width. */
#include <immintrin.h>

VECTOR(long long, vx86, VECTOR_BYTES); /* what the integer intrinsics take */

#if FASTMEDA_BITS == 32
#define X86_REAL(name) X86(name##_ps)
#else
#define X86_REAL(name) X86(name##_pd)
#endif

PRIMITIVE vreal v_min(vreal a, vreal b) {
    return X86_REAL(min)(a, b);
}

PRIMITIVE vreal v_max(vreal a, vreal b) {
    return X86_REAL(max)(a, b);
}

PRIMITIVE vreal v_sqrt(vreal v) {
    return X86_REAL(sqrt)(v);
}

PRIMITIVE unsigned flush_subnormals(void) {
    const unsigned flush_results = 0x8000;
    const unsigned flush_inputs = 0x0040;
    unsigned old = _mm_getcsr();
    _mm_setcsr(old | flush_results | flush_inputs);
    return old;
}

PRIMITIVE void restore_subnormals(unsigned old) {
    _mm_setcsr(old);
}

#if FASTMEDA_BITS == 32
PRIMITIVE vint p_dot(vpairs a, vpairs b) {
    return (vint)X86(madd_epi16)((vx86)a, (vx86)b);
}
#endif
