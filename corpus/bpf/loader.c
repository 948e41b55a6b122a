// Loads each program of each object that it is given, and prints what the verifier made of it:
//
//   loaded OBJECT PROGRAM VERDICT PROCESSED
//
// It is the first process of a virtual machine, where the kernel passes it the arguments.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <unistd.h>

static char log_text[1 << 20];

static const char* verdict_in_log(void) {
  static const char* const refusals[][2] = {
      {"BPF program is too large", "processed"}, {"jumps is too complex", "branches"},
      {"combined stack size", "stack"},          {"frames is too deep", "frames"},
      {"infinite loop detected", "loop"},        {"tail_calls are not allowed", "tail-call-stack"},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i) {
    if (strstr(log_text, refusals[i][0])) return refusals[i][1];
  }
  fputs(log_text, stdout);
  return "other";
}

// Gives each map of maps that has no template an array of words.
static void supply_inner_maps(struct bpf_object* object) {
  struct bpf_map* map;
  bpf_object__for_each_map(map, object) {
    const enum bpf_map_type type = bpf_map__type(map);
    if (type != BPF_MAP_TYPE_ARRAY_OF_MAPS && type != BPF_MAP_TYPE_HASH_OF_MAPS) continue;
    if (bpf_map__inner_map(map)) continue;
    bpf_map__set_inner_map_fd(map, bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 8, 1, NULL));
  }
}

// Returns 0 if the object has no program with that index.
static int load(const char* path, int wanted) {
  enum { STATISTICS_ONLY = 4 };
  struct bpf_object* object = bpf_object__open(path);
  if (!object) return 0;
  struct bpf_program* chosen = NULL;
  struct bpf_program* program;
  bpf_object__for_each_program(program, object) {
    bpf_program__set_autoload(program, wanted == 0);
    if (wanted-- == 0) chosen = program;
  }
  if (chosen) {
    supply_inner_maps(object);
    log_text[0] = '\0';
    bpf_program__set_log_buf(chosen, log_text, sizeof log_text);
    bpf_program__set_log_level(chosen, STATISTICS_ONLY);
    const char* verdict = bpf_object__load(object) == 0 ? "fits" : verdict_in_log();
    const char* count = strstr(log_text, "processed ");
    printf("loaded %s %s %s %ld\n", path, bpf_program__name(chosen), verdict,
           count ? strtol(strchr(count, ' '), NULL, 10) : 0);
  }
  bpf_object__close(object);
  return chosen != NULL;
}

int main(int argc, char** argv) {
  const int is_init = getpid() == 1;
  if (is_init && (mkdir("/sys", 0755) || mount("sysfs", "/sys", "sysfs", 0, NULL))) perror("/sys");
  putchar('\n');
  for (int i = 1; i < argc; ++i) {
    for (int index = 0; load(argv[i], index); ++index) fflush(stdout);
  }
  puts("done");
  fflush(stdout);
  return is_init ? reboot(RB_POWER_OFF) : 0;
}
