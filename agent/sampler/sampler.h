/* The unprivileged process that drains the rings, and unwinds and counts the samples. */
#pragma once

#include "agent/sampler/job.h"

/* Forks it. It ends after the last window. */
pid_t sampler_start(const struct sampler_job *job);
