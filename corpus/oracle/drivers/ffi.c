// Calls a closure through libffi, with each type of result, and arguments that spill to the stack.
#include <ffi.h>
#include <string.h>

static void answer(ffi_cif* signature, void* result, void** arguments, void* unused) {
  if (signature->rtype != &ffi_type_void) memcpy(result, arguments[0], signature->rtype->size);
}

int main(void) {
  ffi_type* two[] = {&ffi_type_float, &ffi_type_float, NULL};
  ffi_type* many[] = {&ffi_type_double, &ffi_type_sint64, &ffi_type_pointer, &ffi_type_uint8, NULL};
  ffi_type small = {.type = FFI_TYPE_STRUCT, .elements = two};
  ffi_type large = {.type = FFI_TYPE_STRUCT, .elements = many};
  ffi_type* types[] = {&ffi_type_sint8,      &ffi_type_uint16,  &ffi_type_sint32, &ffi_type_uint64,
                       &ffi_type_float,      &ffi_type_double,  &small,           &large,
                       &ffi_type_longdouble, &ffi_type_pointer, &ffi_type_void};
  enum { ARGUMENTS = sizeof types / sizeof *types - 1 };
  static long double zeros[8], result[8];
  for (int kind = 0; kind <= ARGUMENTS; ++kind) {
    ffi_type* parameters[ARGUMENTS];
    void* arguments[ARGUMENTS];
    for (int i = 0; i < ARGUMENTS; ++i) {
      parameters[i] = types[(kind + i) % ARGUMENTS];
      arguments[i] = zeros;
    }
    ffi_cif signature;
    void* code;
    ffi_closure* closure = ffi_closure_alloc(sizeof *closure, &code);
    if (ffi_prep_cif(&signature, FFI_DEFAULT_ABI, ARGUMENTS, types[kind], parameters) != FFI_OK ||
        ffi_prep_closure_loc(closure, &signature, answer, NULL, code) != FFI_OK)
      return 1;
    ffi_call(&signature, FFI_FN(code), result, arguments);
  }
}
