"""What this processor and this build can do. Compiled for the baseline, so that it runs anywhere."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #endif
    #if defined(_OPENMP) && !defined(__clang__)
    #define stop_openmp() omp_pause_resource_all(omp_pause_soft)
    #else
    #define stop_openmp() 0
    #endif
    """
    bint HAS_AVX2, HAS_AVX512, HAS_OPENMP
    int stop_openmp()

OPENMP = HAS_OPENMP


def instruction_sets():
    """The levels that this processor runs, lowest first."""
    return ["baseline", "avx2", "avx512"][:1 + HAS_AVX2 + HAS_AVX512]


def release_threads():
    """End this thread's OpenMP team. GCC's runtime would wait for it for ever in a forked child."""
    stop_openmp()
