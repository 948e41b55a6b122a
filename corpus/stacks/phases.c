// Spins by way of each plug-in that it is given, one after another, until a file named as that one
// with ".done" appears.
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static char done[256];

// Much of its time is in the vDSO.
static void spin(unsigned long unused) {
  struct timespec now;
  while (access(done, F_OK) != 0) {
    for (int i = 0; i < 10000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    snprintf(done, sizeof done, "%s.done", arguments[i]);
    void* plugin = dlopen(arguments[i], RTLD_NOW);
    ((void (*)(void (*)(unsigned long), unsigned long))dlsym(plugin, "enter"))(spin, 0);
    dlclose(plugin);
  }
  return 0;
}
