// R looks for this name. Calling into the Rust library also makes the linker keep it.
#include <R_ext/Rdynload.h>

void gpurs_initialise(DllInfo *library);

void R_init_gpurs(DllInfo *library) { gpurs_initialise(library); }
