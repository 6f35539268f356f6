/* Makes a crash known. Workers dump no core and are replaced, so it could pass unseen. */
#pragma once

/* From now on, this process and its forks write one line to stderr before a fault ends them. */
void crash_report_faults(void);
