// Each cipher and digest of OpenSSL at several lengths, and a signature with each kind of key.
#include <openssl/bn.h>
#include <openssl/evp.h>

static unsigned char in[2200], out[2400], key[64];

static void use_cipher(EVP_CIPHER* cipher, void* unused) {
  for (int encrypts = 0; encrypts < 2; ++encrypts) {
    EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
    if (EVP_CipherInit_ex2(context, cipher, key, in, encrypts, NULL)) {
      int written;
      for (int size = 16; size < 2000; size = size * 3 + 16)
        EVP_CipherUpdate(context, out, &written, in, size);
    }
    EVP_CIPHER_CTX_free(context);
  }
}

static void use_digest(EVP_MD* digest, void* unused) {
  for (int size = 3; size < 2000; size *= 8) EVP_Digest(in, size, out, NULL, digest, NULL);
}

static void sign_with(EVP_PKEY* pair) {
  EVP_MD_CTX* context = EVP_MD_CTX_new();
  size_t size = sizeof out;
  if (EVP_DigestSignInit(context, NULL, NULL, NULL, pair))
    EVP_DigestSign(context, out, &size, in, 99);
}

int main(void) {
  for (unsigned i = 0; i < sizeof key; ++i) key[i] = i * 37;
  EVP_CIPHER_do_all_provided(NULL, use_cipher, NULL);
  EVP_MD_do_all_provided(NULL, use_digest, NULL);
  sign_with(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
  sign_with(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"));
  EVP_PKEY_Q_keygen(NULL, NULL, "X25519");

  BN_CTX* context = BN_CTX_new();
  BIGNUM *base = BN_new(), *power = BN_new(), *modulus = BN_new();
  for (int bits = 192; bits <= 2048; bits += bits < 576 ? 64 : 448) {
    BN_rand(modulus, bits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ODD);
    BN_rand(base, bits - 1, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY);
    BN_rand(power, 64, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY);
    BN_mod_exp_mont_consttime(base, base, power, modulus, context, NULL);
    BN_mod_exp(base, base, power, modulus, context);
  }
}
