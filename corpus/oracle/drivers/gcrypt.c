// Each cipher of libgcrypt in each mode, and each digest. The arguments are features to turn off.
#include <gcrypt.h>

enum { LAST_ALGORITHM = 330, LAST_MODE = 16 };

int main(int argc, char** argv) {
  static unsigned char data[1200], key[64];
  for (unsigned i = 0; i < sizeof key; ++i) key[i] = i * 37;
  for (int i = 1; i < argc; ++i) gcry_control(GCRYCTL_DISABLE_HWF, argv[i], NULL);
  gcry_check_version(NULL);
  for (int algorithm = 1; algorithm < LAST_ALGORITHM; ++algorithm) {
    if (gcry_md_test_algo(algorithm) == 0 && gcry_md_get_algo_dlen(algorithm) > 0)
      gcry_md_hash_buffer(algorithm, data, data + 64, 1001);
    for (int mode = 1; mode < LAST_MODE; ++mode) {
      gcry_cipher_hd_t cipher;
      if (gcry_cipher_open(&cipher, algorithm, mode, 0) != 0) continue;
      const size_t keys = mode == GCRY_CIPHER_MODE_XTS ? 2 : 1;
      const int wraps = mode == GCRY_CIPHER_MODE_AESWRAP || mode == GCRY_CIPHER_MODE_CFB8;
      if (gcry_cipher_setkey(cipher, key, keys * gcry_cipher_get_algo_keylen(algorithm)) == 0) {
        const size_t block = gcry_cipher_get_algo_blklen(algorithm);
        gcry_cipher_setiv(cipher, key, mode == GCRY_CIPHER_MODE_OCB || block == 1 ? 12 : block);
        gcry_cipher_encrypt(cipher, data, wraps ? 32 : 1008, NULL, 0);
        gcry_cipher_decrypt(cipher, data, wraps ? 32 : 1008, NULL, 0);
      }
      gcry_cipher_close(cipher);
    }
  }
}
