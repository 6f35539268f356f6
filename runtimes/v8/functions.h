/* Frames for functions, which go by their SharedFunctionInfo. */
#pragma once

#include "runtimes/v8/v8.h"

#define NO_POSITION UINT32_MAX

/* `position` counts characters of its script. False if no function is there. */
bool v8_frame_of(struct v8 *v8, uint64_t shared, uint32_t position, struct frame *frame);
