// An array that grows. All zero is an empty one.
#pragma once

#include <stdlib.h>
#include <string.h>

struct uwt_list {
  void* items;
  size_t count;
  size_t capacity;
};

// Makes room for one item of `size` bytes at `index`. Null if there is no memory.
static inline void* uwt_insert(struct uwt_list* list, size_t index, size_t size) {
  if (list->count == list->capacity) {
    void* larger = realloc(list->items, (2 * list->capacity + 8) * size);
    if (!larger) return NULL;
    list->items = larger;
    list->capacity = 2 * list->capacity + 8;
  }
  char* item = (char*)list->items + index * size;
  memmove(item + size, item, (list->count++ - index) * size);
  return item;
}

static inline void uwt_erase(struct uwt_list* list, size_t index, size_t size) {
  char* item = (char*)list->items + index * size;
  memmove(item, item + size, (--list->count - index) * size);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first two arguments make a declaration
#define UWT_FOR_EACH(type, each, list) \
  for (type* each = (list).items; each && each != (type*)(list).items + (list).count; ++each)
// NOLINTEND(bugprone-macro-parentheses)
