// The sidecars of loaded modules. None is ever closed, since a walk may be using it.
#pragma once

#include "runtime/table.h"
#include "self/image.h"

namespace unspool::self {

// Adds to those that find_given() knows. Returns null, and sets `error`, if it cannot be used.
const uwt_table* give_sidecar(const char* path, const char*& error);

// The latest that was given for this build, or null.
const uwt_table* find_given(const BuildId& id);

// Opens the one beside the module's file, if it is sound and of this build.
bool open_installed(const dl_find_object& object, const BuildId& id, uwt_table& table);

bool is_table_of(const uwt_table& table, const BuildId& id);

}  // namespace unspool::self
