# Works in numpy's own loops, in its sorts and transforms, and in BLAS.
import numpy

values = numpy.random.default_rng(1).random((300, 300))
for _ in range(80):
    numpy.sort(numpy.exp(values) @ values)
    numpy.fft.fft2(values)
