/* An input can name any process, path or URL. The linker puts these in the way, so that none is
 * reached: odd pids exist, every root is a scratch folder, no worker starts, and no request leaves
 * the process. */
#pragma once

#include "agent/privilege/access.h"
#include "tests/fuzz/fuzz.h"

#define SCRATCH_ROOT "root"

/* Each reply is three parts: the status in decimal, the headers and the body. With NULL, each is an
 * empty success. */
void take_replies_from(struct cursor *input);

/* One for which no opener ever starts. */
struct access *refused_access(void);
