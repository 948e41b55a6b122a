// A tour of a C library: strings at every alignment, formats, mathematics, patterns and threads.
#include <fnmatch.h>
#include <math.h>
#include <pthread.h>
#include <regex.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

static volatile double sink = 0.7;
static char a[5000], b[5000];
static jmp_buf place;

static void on_signal(int number) { sink += number; }

static void* strings(void* unused) {
  for (size_t size = 1; size < 4000; size += size < 40 ? 1 : size / 2) {
    char* from = memset(a + size % 16, 'x', size);
    char* to = b + size * 7 % 16;
    from[size] = 0;
    memmove(from + 1, from, size - 1);
    sink += memcmp(memcpy(to, from, size), from, size) + strcmp(strcpy(to, from), from);
    sink += strncmp(strncpy(to, from, size), from, size) + strcasecmp(to, from) + strlen(to);
    sink += !strchr(to, 'y') + !strrchr(to, 'x') + !memchr(to, 0, size) + !strstr(from, "xxy");
    sink += strspn(to, "wx") + strcspn(strcat(to, "ab"), "ab") + mbstowcs(NULL, to, 0);
  }
  return NULL;
}

int main(void) {
  double (*const functions[])(double) = {sin,   tan,  asin, atan,   exp, expm1, log,
                                         log1p, cbrt, erf,  tgamma, j0,  floor};
  for (size_t i = 0; i < sizeof functions / sizeof *functions; ++i) {
    snprintf(a, sizeof a, "%g %La %5.3e", functions[i](sink * i), expl(i) + logl(i),
             pow(i, fmod(i, 0.3)));
    sscanf(a, "%*f %s", b);
    sink = strtod(a, NULL) > 0 ? 0.3 : 1e9;
  }
  regex_t regex;
  regmatch_t matches[3];
  if (regcomp(&regex, "([0-9]+|x{2,3})[^ ]*(e.)", REG_EXTENDED) != 0) return 1;
  sink = regexec(&regex, a, 3, matches, 0) + fnmatch("*[0-9]?*", a, 0);
  const time_t moment = 1000000000;
  strftime(b, sizeof b, "%c %U %s", localtime(&moment));
  qsort(b, strlen(b) / 2, 2, (int (*)(const void*, const void*))strcmp);

  pthread_t thread;
  pthread_create(&thread, NULL, strings, NULL);
  pthread_join(thread, NULL);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  if (setjmp(place) == 0) longjmp(place, 1);
  return puts(b) < 0;
}
