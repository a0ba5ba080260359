// What has to be written in C.
#define _GNU_SOURCE
#include <R_ext/Rdynload.h>
#include <Rinternals.h>
#include <Rversion.h>
#include <R_ext/Altrep.h>
#include <setjmp.h>

void gpurs_initialise(DllInfo *library);

// R looks for this name. Calling into the Rust library also makes the linker keep it.
void R_init_gpurs(DllInfo *library) { gpurs_initialise(library); }

static void turn_back(void *mark, Rboolean jumping) {
  if (jumping) longjmp(*(jmp_buf *)mark, 1);
}

// Runs `body` and returns 0. If R jumps out of it, returns 1 with the jump's destination in `token`.
int gpurs_catch_jump(SEXP (*body)(void *), void *data, SEXP token) {
  jmp_buf mark;
  if (setjmp(mark)) return 1;
  R_UnwindProtect(body, data, turn_back, &mark, token);
  return 0;
}

// What tells the class of an ALTREP vector from others that come with R.
SEXP gpurs_altrep_kind(SEXP vector) {
#if R_VERSION >= R_Version(4, 6, 0)
  return R_altrep_class_package(vector) == R_BaseSymbol ? R_altrep_class_name(vector) : R_NilValue;
#else
  return ALTREP_CLASS(vector);
#endif
}

#ifdef __linux__
#include <R_ext/Connections.h>
#include <R_ext/eventloop.h>
#include <dlfcn.h>
#include <string.h>

static void ignore_events(void) {}

// For a fork: has any use of these connections call `trap`, and R look for no events of a console.
void gpurs_isolate(SEXP connections, void (*trap)(void)) {
  Rconnection (*find)(SEXP) = dlsym(RTLD_DEFAULT, "R_GetConnection");
  if (!find) trap();
  for (R_xlen_t k = 0; k < XLENGTH(connections); k++) {
    Rconnection one = find(VECTOR_ELT(connections, k));
    for (char *at = (char *)&one->open; at <= (char *)&one->write; at += sizeof trap) {
      memcpy(at, &trap, sizeof trap);
    }
    one->nPushBack = 0;
  }
  void (**on_events)(void) = dlsym(RTLD_DEFAULT, "ptr_R_ProcessEvents");
  if (on_events) *on_events = NULL;
  R_PolledEvents = ignore_events;
}
#else
void gpurs_isolate(SEXP connections, void (*trap)(void)) { trap(); }
#endif
