# The float32 module, built once for each instruction set.
include "either_precision.pxi"
include "pyramid.pxi"
include "sift.pxi"
include "project.pxi"
include "pairs.pxi"
include "words.pxi"
include "mixture.pxi"
