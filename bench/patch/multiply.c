// Keeps GMP's assembly busy: multiplication, division, powers and conversion, at several sizes.
// At larger ones, GMP keeps more on the stack than the 64 KiB that perf can copy.
#include <gmp.h>
#include <stdlib.h>

int main(void) {
  mpz_t a;
  mpz_t b;
  mpz_t result;
  mpz_inits(a, b, result, NULL);
  for (unsigned long power = 100; power < 50000; power += 50) {
    mpz_ui_pow_ui(a, 3, power);
    mpz_ui_pow_ui(b, 7, power / 3);
    mpz_mul(result, a, b);
    mpz_tdiv_q(result, a, b);
    mpz_gcd(result, a, b);
    free(mpz_get_str(NULL, 10, a));
  }
  mpz_clears(a, b, result, NULL);
}
