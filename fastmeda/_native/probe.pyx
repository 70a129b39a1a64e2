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
    typedef int (*pause_function)(int);
    #if defined(_OPENMP) && !defined(__clang__)
    #include <dlfcn.h>
    #define TEAM_OUTLIVES_FORK 1
    /* Looked up, since another package may have loaded a runtime too old to have it. The first call links one. */
    #define find_pause() (omp_get_max_threads(), (pause_function)dlsym(RTLD_DEFAULT, "omp_pause_resource_all"))
    #else
    #define TEAM_OUTLIVES_FORK 0
    #define find_pause() NULL
    #endif
    """
    bint HAS_AVX2, HAS_AVX512, HAS_OPENMP, TEAM_OUTLIVES_FORK
    ctypedef int (*pause_function)(int kind) noexcept
    pause_function find_pause()

cdef enum:
    SOFT_PAUSE = 1

cdef pause_function pause_team = find_pause()

OPENMP = HAS_OPENMP


def instruction_sets():
    """The levels that this processor runs, lowest first."""
    return ["baseline", "avx2", "avx512"][:1 + HAS_AVX2 + HAS_AVX512]


def release_threads():
    """End this thread's OpenMP team. GCC's runtime would wait for it for ever in a forked child."""
    if pause_team != NULL:
        pause_team(SOFT_PAUSE)


def can_release_threads():
    """Whether a forked child may use OpenMP's threads."""
    return pause_team != NULL or not TEAM_OUTLIVES_FORK
