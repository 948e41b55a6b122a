// Every version of glibc's string functions that this processor can run, at many sizes and
// alignments.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

typedef long Function(char*, long, size_t);
struct Version {
  const char* name;
  Function* function;
  bool is_usable;
};

// Those that take two strings come first, then those that take a string and a character.
static const char* const names[] = {
    "memcpy",     "memmove", "memcmp", "strcpy", "strncpy", "strcmp", "strncmp", "strcat",
    "strcasecmp", "strspn",  "memset", "memchr", "memrchr", "strchr", "strrchr", "strlen"};
enum { TAKE_TWO_STRINGS = 10 };

int main(void) {
  static char a[6000], b[12000];
  size_t (*list)(const char*, struct Version*, size_t) =
      dlsym(RTLD_DEFAULT, "__libc_ifunc_impl_list");
  for (size_t name = 0; name < sizeof names / sizeof *names; ++name) {
    struct Version versions[32];
    for (size_t i = list(names[name], versions, 32); i-- > 0;) {
      for (size_t size = 1; versions[i].is_usable && size < 5000;
           size += size < 150 ? 1 : size / 4) {
        char* from = memset(a + size % 16, 'x', size);
        char* to = memset(b + size * 7 / 3 % 16, 'x', size);
        from[size] = to[size] = 0;
        versions[i].function(to, name < TAKE_TWO_STRINGS ? (long)from : 'y', size);
      }
    }
  }
}
