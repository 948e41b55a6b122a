// The main kernels of a BLAS, in four types of number, at sizes that leave every remainder.
#define USE(type, number)                                                                  \
  {                                                                                        \
    extern void type##gemm_(), type##gemv_(), type##trsm_(), type##trmm_(), type##axpy_(), \
        type##scal_(), type##swap_(), type##copy_();                                       \
    static number a[2 * 31 * 31], b[2 * 31 * 31], c[2 * 31 * 31], half[2] = {0.5, 0.25};   \
    type##gemm_(transposed, "N", &n, &n, &n, half, a, &n, b, &n, half, c, &n);             \
    type##gemv_(transposed, &n, &n, half, a, &n, b, &step, half, c, &step);                \
    type##trsm_("L", "U", transposed, "U", &n, &n, half, a, &n, b, &n);                    \
    type##trmm_("R", "U", transposed, "U", &n, &n, half, a, &n, b, &n);                    \
    type##axpy_(&length, half, a, &step, b, &step);                                        \
    type##scal_(&length, half, a, &step);                                                  \
    type##swap_(&length, a, &step, b, &step);                                              \
    type##copy_(&length, a, &step, b, &step);                                              \
  }

int main(void) {
  for (int step = 1; step <= 2; ++step) {
    const char* transposed = step == 1 ? "N" : "T";
    int n = step == 1 ? 31 : 15, length = 127;
    USE(s, float)
    USE(d, double)
    USE(c, float)
    USE(z, double)
  }
}
