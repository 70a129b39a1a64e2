# The float64 module, built once for each instruction set.
include "either_precision.pxi"
include "smo.pxi"
