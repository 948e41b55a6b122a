// Arithmetic on numbers of many lengths, to enter each unrolled loop at each place.
#include <gmp.h>

int main(void) {
  gmp_randstate_t random;
  mpz_t a, b, c, d;
  gmp_randinit_default(random);
  mpz_inits(a, b, c, d, NULL);
  for (int limbs = 1; limbs < 400; limbs += limbs < 12 ? 1 : limbs / 2) {
    mpz_urandomb(a, random, limbs * GMP_LIMB_BITS);
    mpz_urandomb(b, random, (limbs * 2 / 3 + 1) * GMP_LIMB_BITS);
    mpz_setbit(b, 0);
    mpz_mul(c, a, b);
    mpz_divexact(d, c, b);
    mpz_mul(c, a, a);
    mpz_tdiv_qr(c, d, c, b);
    mpz_submul_ui(c, a, 12345);
    mpz_mul_2exp(d, a, 13);
    mpz_tdiv_q_ui(d, d, 1000003);
    mpz_xor(d, d, a);
    mpz_sqrtrem(c, d, a);
    mpz_gcdext(c, d, NULL, a, b);
    mpz_set_ui(d, mpz_popcount(a) + mpz_hamdist(a, b) + mpz_fdiv_ui(a, 97) + mpz_jacobi(a, b) + 2);
    mpz_powm(c, a, d, b);
    mpz_powm_sec(c, a, d, b);
    mpz_set_str(c, mpz_get_str(NULL, 10, a), 10);
  }
}
