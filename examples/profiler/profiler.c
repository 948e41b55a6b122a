// A whole profiler. It prints the stacks of a command and of all that it starts:
//
//   sudo ./profiler STORE COMMAND... > stacks.log && unspool symbolize stacks.log
#include <bpf/libbpf.h>
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool.h>
#include <unspool_bpf.h>

#include "sample.h"

extern char** environ;

static void compile(void* store, const char* file) {
  char* command[] = {
      "sh",  "-c",        "unspool compile --repair --store \"$0\" \"$1\" >/dev/null",
      store, (char*)file, NULL};
  pid_t child;
  if (posix_spawnp(&child, "sh", NULL, NULL, command, environ) == 0) waitpid(child, NULL, 0);
}

static void complain(void* store, const char* module, const char* cause) {
  warnx("%s: %s", module, cause);
}

static int print(void* unwinder, void* record, size_t size) {
  const struct named_stack* sample = record;
  const struct uwt_stack* stack = &sample->stack;
  if (unspool_bpf_follow(unwinder, stack) != 0) return 0;
  printf("%s %u: %s\n", sample->thread_name, stack->tid, unspool_end_name(stack->end));
  for (unsigned i = 0; i < stack->depth; ++i) {
    unspool_bpf_site site = {"?", "", stack->pcs[i]};
    unspool_bpf_locate(unwinder, stack->pid, stack->pcs[i], &site);
    printf("#%u %s+0x%" PRIx64 " %s\n", i, site.path, site.address, site.build_id);
  }
  return 0;
}

// The child waits until its timer has the program.
static pid_t start(char** command, int program) {
  int gate[2];
  const pid_t child = pipe(gate) == 0 ? fork() : -1;
  if (child < 0) err(1, "cannot start a process");
  if (child == 0) {
    close(gate[1]);
    if (read(gate[0], &(char){0}, 1) == 1) execvp(command[0], command);
    err(1, "cannot run %s", command[0]);
  }
  struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                  .size = sizeof timer,
                                  .config = PERF_COUNT_SW_CPU_CLOCK,
                                  .sample_period = 1000000000 / 99,
                                  .disabled = 1,
                                  .inherit = 1,
                                  .enable_on_exec = 1};
  const int event = syscall(SYS_perf_event_open, &timer, child, -1, -1, PERF_FLAG_FD_CLOEXEC);
  if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0 || write(gate[1], "", 1) != 1)
    err(1, "cannot start the timer");
  return child;
}

int main(int argc, char** argv) {
  if (argc < 3) errx(2, "usage: profiler STORE COMMAND...");
  struct bpf_object* object = bpf_object__open_file("profiler.bpf.o", NULL);
  const unspool_bpf_options options = {
      .store = argv[1], .compile = compile, .warn = complain, .context = argv[1]};
  unspool_bpf* unwinder = object ? unspool_bpf_open(object, &options) : NULL;
  if (!unwinder || bpf_object__load(object) != 0) err(1, "cannot load profiler.bpf.o");
  struct ring_buffer* samples =
      ring_buffer__new(bpf_object__find_map_fd_by_name(object, "samples"), print, unwinder, NULL);
  if (!samples) err(1, "cannot read samples");

  const pid_t child = start(argv + 2, bpf_program__fd(bpf_object__next_program(object, NULL)));
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) ring_buffer__poll(samples, 100);
  ring_buffer__consume(samples);
  ring_buffer__free(samples);
  unspool_bpf_close(unwinder);
  bpf_object__close(object);
  return status != 0;
}
