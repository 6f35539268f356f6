/* The part of perf_event_open's ABI that we use. The headers of an old build host know less than
 * the kernels that the program will run on. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

struct perf_event_attr {
    uint32_t type, size;
    uint64_t config;
    uint64_t sample_period;
    uint64_t sample_type;
    uint64_t read_format;
    uint64_t flags;
    uint32_t wakeup_watermark;
    uint32_t unused_breakpoint_type;
    uint64_t unused_config[2];
    uint64_t unused_branch_sample_type;
    uint64_t sample_regs_user;
    uint32_t sample_stack_user;
    int32_t clockid;
};

enum {
    PERF_TYPE_HARDWARE = 0,
    PERF_TYPE_SOFTWARE = 1,
    PERF_TYPE_TRACEPOINT = 2
};
enum {
    PERF_COUNT_HW_CPU_CYCLES = 0,
    PERF_COUNT_HW_INSTRUCTIONS = 1,
    PERF_COUNT_HW_CACHE_MISSES = 3
};
enum {
    PERF_COUNT_SW_CPU_CLOCK = 0,
    PERF_COUNT_SW_PAGE_FAULTS = 2,
    PERF_COUNT_SW_CONTEXT_SWITCHES = 3
};

enum perf_event_attr_flag {
    ATTR_DISABLED = 1 << 0,
    ATTR_INHERIT = 1 << 1,
    ATTR_EXCLUDE_KERNEL = 1 << 5,
    ATTR_EXCLUDE_IDLE = 1 << 7,
    ATTR_MMAP = 1 << 8,
    ATTR_COMM = 1 << 9,
    ATTR_FREQ = 1 << 10, /* sample_period holds a rate */
    ATTR_ENABLE_ON_EXEC = 1 << 12,
    ATTR_TASK = 1 << 13,
    ATTR_WATERMARK = 1 << 14,
    ATTR_SAMPLE_ID_ALL = 1 << 18,
    ATTR_EXCLUDE_CALLCHAIN_USER = 1 << 22,
    ATTR_MMAP2 = 1 << 23,
    ATTR_COMM_EXEC = 1 << 24,
    ATTR_USE_CLOCKID = 1 << 25,
    ATTR_CONTEXT_SWITCH = 1 << 26,
    /* All that asks for records other than samples. */
    ATTR_SIDE_BAND =
        ATTR_MMAP | ATTR_MMAP2 | ATTR_COMM | ATTR_COMM_EXEC | ATTR_TASK | ATTR_CONTEXT_SWITCH,
};

enum perf_event_sample_format {
    PERF_SAMPLE_IP = 1 << 0,
    PERF_SAMPLE_TID = 1 << 1,
    PERF_SAMPLE_TIME = 1 << 2,
    PERF_SAMPLE_ADDR = 1 << 3,
    PERF_SAMPLE_CALLCHAIN = 1 << 5,
    PERF_SAMPLE_PERIOD = 1 << 8,
    PERF_SAMPLE_REGS_USER = 1 << 12,
    PERF_SAMPLE_STACK_USER = 1 << 13,
    PERF_SAMPLE_DATA_PAGE_SIZE = 1 << 22,
};

enum {
    PERF_FORMAT_LOST = 1 << 4
};
enum {
    PERF_FLAG_PID_CGROUP = 1 << 2
};

#define PERF_EVENT_IOC_ENABLE _IO('$', 0)
#define PERF_EVENT_IOC_DISABLE _IO('$', 1)
#define PERF_EVENT_IOC_PERIOD _IOW('$', 4, uint64_t)
#define PERF_EVENT_IOC_SET_OUTPUT _IO('$', 5)

/* A multiple of 8 that fits the 16 bits of a record's size. */
#define PERF_MAX_STACK_COPY 65528

struct perf_event_header {
    uint32_t type;
    uint16_t misc, size;
};

enum perf_event_type {
    PERF_RECORD_MMAP = 1,
    PERF_RECORD_LOST = 2,
    PERF_RECORD_COMM = 3,
    PERF_RECORD_EXIT = 4,
    PERF_RECORD_THROTTLE = 5,
    PERF_RECORD_FORK = 7,
    PERF_RECORD_SAMPLE = 9,
    PERF_RECORD_MMAP2 = 10,
    PERF_RECORD_LOST_SAMPLES = 13,
    PERF_RECORD_SWITCH = 14,
    PERF_RECORD_SWITCH_CPU_WIDE = 15,
};

enum {
    PERF_RECORD_MISC_CPUMODE_MASK = 7,
    PERF_RECORD_MISC_KERNEL = 1,
    PERF_RECORD_MISC_USER = 2, /* higher modes are a hypervisor's or a guest's */
    PERF_RECORD_MISC_COMM_EXEC = 1 << 13,
    PERF_RECORD_MISC_SWITCH_OUT = 1 << 13,
    PERF_RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14, /* from Linux 4.17 */
};
enum {
    PERF_SAMPLE_REGS_ABI_NONE,
    PERF_SAMPLE_REGS_ABI_32,
    PERF_SAMPLE_REGS_ABI_64
};

/* Entries of a callchain that say whose addresses follow. */
#define PERF_CONTEXT_KERNEL ((uint64_t)-128)
#define PERF_CONTEXT_USER ((uint64_t)-512)
#define PERF_CONTEXT_MAX ((uint64_t)-4095)

/* The first page of a ring. The data begins on the second, whatever data_offset says: RHEL 6
 * leaves that field 0. */
struct perf_event_mmap_page {
    uint8_t unused[1024];
    uint64_t data_head, data_tail;
};
