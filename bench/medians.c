// medians ROUNDS COMMAND...: prints the median time of each command, in milliseconds. The commands
// take turns, so that all meet the same noise. One that has used up its share of time sits out.
// A command is split at spaces, and a word "<FILE" gives its standard input.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "bench/timing.h"

enum { MAX_COMMANDS = 8, MIN_ROUNDS = 3, MAX_ROUNDS = 1001, MAX_WORDS = 64, MS_FOR_EACH = 1000 };

extern char** environ;

static double time_once(const char* command) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 1, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, 1, 2);
  char* copy = strdup(command);
  char* words[MAX_WORDS + 1] = {NULL};
  size_t count = 0;
  for (char* word = strtok(copy, " "); word && count < MAX_WORDS; word = strtok(NULL, " ")) {
    if (*word == '<') posix_spawn_file_actions_addopen(&files, 0, word + 1, O_RDONLY, 0);
    if (*word != '<') words[count++] = word;
  }
  pid_t child;
  int status;
  const double start = now_ns();
  const int error = posix_spawnp(&child, words[0], &files, NULL, words, environ);
  // Exit code 1 is a gate that failed.
  if (error || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1) {
    fprintf(stderr, "failed: %s\n", command);
    exit(2);
  }
  const double elapsed = now_ns() - start;
  posix_spawn_file_actions_destroy(&files);
  free(copy);
  return elapsed / 1e6;
}

int main(int argc, char** argv) {
  static struct {
    double times[MAX_ROUNDS];
    size_t count;
    double total;
  } runs[MAX_COMMANDS];
  const int rounds = argc > 2 ? atoi(argv[1]) : 0;
  if (rounds < 1 || rounds > MAX_ROUNDS || argc - 2 > MAX_COMMANDS) return 2;
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < argc - 2; ++i) {
      if (round < MIN_ROUNDS || runs[i].total < MS_FOR_EACH)
        runs[i].total += runs[i].times[runs[i].count++] = time_once(argv[i + 2]);
    }
  }
  for (int i = 0; i < argc - 2; ++i) printf("%g\n", median(runs[i].times, runs[i].count));
}
