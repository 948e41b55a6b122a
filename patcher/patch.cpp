#include "patcher/patch.h"

#include <ar.h>

#include "formats/object/linked_objects.h"
#include "patcher/linked.h"
#include "patcher/objects.h"
#include "patcher/signature.h"

namespace unspool {

Patched patch(const Binary& binary, bool adds_sframe) {
  if (adds_sframe && binary.arch().sframe_abi == 0)
    fail("SFrame is not defined for {}", binary.arch().name);
  const LinkedObjects* objects = binary.objects();
  const File& file = objects == nullptr ? binary.file() : objects->file();
  refuse_signed(file, binary.elf());
  if (is_static_library(file.bytes) && !as_text(file.bytes).starts_with(ARMAG))
    throw NotABinary("is a thin archive, whose members are files of their own; patch those");
  if (objects != nullptr) return patch_objects(binary, adds_sframe);
  return patch_linked(binary, plan_repairs(binary, Destination::same_file), adds_sframe);
}

}  // namespace unspool
