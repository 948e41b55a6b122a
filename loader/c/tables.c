#define _GNU_SOURCE           // NOLINT(bugprone-reserved-identifier): for opendir(), under -std=c11
#define _FILE_OFFSET_BITS 64  // NOLINT(bugprone-reserved-identifier)
#include "loader/c/tables.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cursor.h"

static void warn(const struct uwt_tables* tables, const char* module, const char* cause) {
  if (tables->options.warn) tables->options.warn(tables->options.context, module, cause);
}

static bool is_table_of(const unspool_table* table, const struct uwt_identity* identity) {
  size_t size;
  const uint8_t* id = unspool_build_id(table, &size);
  if (size > UWT_LONGEST_ID) size = UWT_LONGEST_ID;
  return size == identity->size && memcmp(id, identity->bytes, size) == 0 &&
         table->table.header->machine == identity->machine;
}

// A binary may have several, by other options or from its stripped copy.
static bool knows_more(const unspool_table* one, const unspool_table* other) {
  const struct uwt_header* first = one->table.header;
  const struct uwt_header* second = other->table.header;
  if (first->repaired_functions != second->repaired_functions)
    return first->repaired_functions > second->repaired_functions;
  return first->rows > second->rows;
}

// Keeps the better in `best`.
static void consider(const char* path, const struct uwt_identity* identity, unspool_table** best) {
  unspool_table* table = unspool_open(path, NULL);
  const bool is_better =
      table && is_table_of(table, identity) && (!*best || knows_more(table, *best));
  unspool_close(is_better ? *best : table);
  if (is_better) *best = table;
}

// Its files are named "<build id>-<recipe>.uwt".
static unspool_table* find_in_store(const char* store, const struct uwt_module* module) {
  DIR* folder = store ? opendir(store) : NULL;
  if (!folder) return NULL;
  unspool_table* best = NULL;
  for (const struct dirent* entry; (entry = readdir(folder));) {
    if (strncmp(entry->d_name, module->hex, strlen(module->hex)) != 0) continue;
    const char* suffix = strrchr(entry->d_name, '.');
    if (!suffix || strcmp(suffix, ".uwt") != 0) continue;
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", store, entry->d_name);
    consider(path, &module->identity, &best);
  }
  closedir(folder);
  return best;
}

static unspool_table* find_sidecar(const unspool_bpf_options* options, uint32_t pid,
                                   const char* name, int file, const struct uwt_module* module) {
  char path[PATH_MAX + 64];
  snprintf(path, sizeof path, "/proc/%u/root%s.uwt", pid, name);
  unspool_table* found = NULL;
  consider(path, &module->identity, &found);
  if (!found) found = find_in_store(options->store, module);
  if (found || !options->compile) return found;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
  options->compile(options->context, path);
  return find_in_store(options->store, module);
}

// Returns null, or what is wrong.
static const char* load(struct uwt_tables* tables, const unspool_table* sidecar,
                        struct uwt_module* module) {
  const struct uwt_header* header = sidecar->table.header;
  const size_t size = header->size;
  int offset = uwt_add_table(tables->maps, header, size);
  if (offset == -ENOSPC) {
    uwt_trim_modules(tables, 0);
    // All that is withdrawn is so by now, and is free once the walks under way have ended.
    const uint64_t now = uwt_now();
    while (uwt_settle(tables->maps) <= now) {
    }
    uwt_reclaim(tables->maps, now + 1);
    offset = uwt_add_table(tables->maps, header, size);
  }
  if (offset < 0) return "there is no room for its table";
  // The file may have changed since it was checked, so what counts is the copy.
  const char* fault = uwt_open(&module->table, uwt_arena_bytes(tables->maps) + offset, size);
  module->offset = offset;
  if (!fault) return NULL;
  uwt_remove_table(tables->maps, offset);
  module->table = (struct uwt_table){0};
  return fault;
}

// Takes it out of the list.
static struct uwt_module* take_known(struct uwt_tables* tables, const struct uwt_identity* id) {
  for (struct uwt_module** link = &tables->modules; *link; link = &(*link)->next) {
    struct uwt_module* module = *link;
    const struct uwt_identity* own = &module->identity;
    if (own->size != id->size || own->machine != id->machine ||
        memcmp(own->bytes, id->bytes, id->size) != 0)
      continue;
    *link = module->next;
    return module;
  }
  return NULL;
}

static struct uwt_module* add_module(struct uwt_tables* tables, uint32_t pid, const char* name,
                                     int file, const struct uwt_identity* identity) {
  struct uwt_module* module = calloc(1, sizeof *module);
  if (!module) return NULL;
  module->identity = *identity;
  for (size_t index = 0; index < identity->size; ++index)
    snprintf(module->hex + 2 * index, 3, "%02x", identity->bytes[index]);
  unspool_table* sidecar = find_sidecar(&tables->options, pid, name, file, module);
  const char* fault = sidecar ? load(tables, sidecar, module) : "it has no sidecar of this build";
  if (fault) warn(tables, name, fault);
  unspool_close(sidecar);
  return module;
}

struct uwt_module* uwt_use_module(struct uwt_tables* tables, uint32_t pid,
                                  const struct uwt_mapped* mapped, uint64_t* bias) {
  const int file = uwt_open_mapped(pid, mapped);
  struct uwt_identity identity;
  const char* fault = file < 0 ? strerror(errno) : uwt_identify(file, mapped, &identity, bias);
  struct uwt_module* module = NULL;
  if (file < 0 || fault) {
    warn(tables, mapped->path, fault);
  } else {
    module = take_known(tables, &identity);
    if (!module) module = add_module(tables, pid, mapped->path, file, &identity);
  }
  if (file >= 0) close(file);
  if (!module) return NULL;
  ++module->users;
  module->next = tables->modules;
  return tables->modules = module;
}

void uwt_trim_modules(struct uwt_tables* tables, size_t most_idle) {
  size_t idle = 0;
  for (struct uwt_module** link = &tables->modules; *link;) {
    struct uwt_module* module = *link;
    // One without a table is not kept, so that the next process to map it has it looked for again.
    if (module->users > 0 || (module->table.header && ++idle <= most_idle)) {
      link = &module->next;
      continue;
    }
    if (module->table.header) uwt_remove_table(tables->maps, module->offset);
    *link = module->next;
    free(module);
  }
}
