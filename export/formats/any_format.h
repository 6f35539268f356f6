/* Reading a profile in whichever format it has. */
#pragma once

#include "compat/error.h"
#include "export/profile.h"

/* Each reads into an empty profile, which a failure leaves empty. */

/* pprof, JFR or folded stacks, gzip or plain. The frames that a pprof asks to drop are dropped. */
bool profile_decode(const void *bytes, size_t size, struct profile *out, struct error *error);

bool folded_decode(const void *bytes, size_t size, struct profile *out, struct error *error);
bool jfr_decode(const void *bytes, size_t size, struct profile *out, struct error *error);
/* Applies drop_frames and keep_frames, as `go tool pprof` does. */
bool profile_prune(struct profile *profile, struct error *error);
