#include "loader/c/configure.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

// The build writes these from arch/. Those of a kernel are together, with its own first.
static const struct uwt_abi abis[] = {
#include "abis.inc"
    {0}};

static const struct uwt_abi* running_kernel(void) {
  struct utsname names;
  if (uname(&names) != 0) return NULL;
  for (const struct uwt_abi* abi = abis; abi->kernel; ++abi) {
    if (strcmp(abi->kernel, names.machine) == 0) return abi;
  }
  return NULL;
}

const struct uwt_abi* uwt_find_abi(const struct uwt_abi* kernel, uint16_t machine,
                                   uint8_t word_size) {
  for (const struct uwt_abi* abi = kernel; abi->kernel; ++abi) {
    if (strcmp(abi->kernel, kernel->kernel) != 0) break;
    if (abi->machine == machine && abi->record.word_size == word_size) return abi;
  }
  return NULL;
}

// Zero for the first, whose numbers the kernel's own helper gives.
static uint64_t own_pid_namespace(void) {
  const uint64_t first = 0xeffffffc;
  struct stat own;
  return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino != first ? own.st_ino : 0;
}

// The program may have constants of its own around ours.
static void* find_config(struct bpf_object* object) {
  const struct btf* btf = bpf_object__btf(object);
  struct bpf_map* constants = bpf_object__find_map_by_name(object, ".rodata");
  const int id = btf && constants ? btf__find_by_name_kind(btf, ".rodata", BTF_KIND_DATASEC) : -1;
  if (id < 0) return NULL;
  size_t size = 0;
  uint8_t* bytes = (uint8_t*)bpf_map__initial_value(constants, &size);
  const struct btf_type* section = btf__type_by_id(btf, id);
  for (unsigned index = 0; bytes && index < btf_vlen(section); ++index) {
    const struct btf_var_secinfo* variable = btf_var_secinfos(section) + index;
    const char* name = btf__name_by_offset(btf, btf__type_by_id(btf, variable->type)->name_off);
    if (strcmp(name, "uwt_config") == 0 && variable->size == sizeof(struct uwt_config) &&
        (uint64_t)variable->offset + variable->size <= size)
      return bytes + variable->offset;
  }
  return NULL;
}

int uwt_configure(struct bpf_object* object, uint64_t arena_limit, struct uwt_object_maps* maps) {
  *maps = (struct uwt_object_maps){bpf_object__find_map_by_name(object, "arena"),
                                   bpf_object__find_map_by_name(object, "processes"),
                                   bpf_object__find_map_by_name(object, "workspaces"),
                                   running_kernel()};
  void* place = find_config(object);
  if (!maps->arena || !maps->processes || !maps->workspaces || !place) return -ENOENT;
  if (bpf_map__value_size(maps->processes) != sizeof(struct uwt_process)) return -EPROTO;
  if (!maps->kernel) return -ENOTSUP;
  const int cpus = libbpf_num_possible_cpus();
  if (cpus < 0) return cpus;
  // Both refuse an object that is loaded already.
  if (bpf_map__set_value_size(maps->arena, arena_limit + UWT_ARENA_SLACK) != 0 ||
      bpf_map__set_max_entries(maps->workspaces, cpus) != 0)
    return -errno;

  const struct uwt_config config = {arena_limit, sysconf(_SC_PAGESIZE), own_pid_namespace(),
                                    maps->kernel->record};
  memcpy(place, &config, sizeof config);
  // The walk reads words at offsets that the verifier cannot prove aligned.
  struct bpf_program* program;
  bpf_object__for_each_program(program, object)
      bpf_program__set_flags(program, bpf_program__flags(program) | BPF_F_ANY_ALIGNMENT);
  return 0;
}
