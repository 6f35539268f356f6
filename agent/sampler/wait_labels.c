#include "agent/sampler/wait_labels.h"

#include "agent/window/window.h"
#include "export/frame_kind.h"

/* Past these, names tell of the program's own work. */
#define USER_FRAMES_SEARCHED 6
#define PREEMPTION_FRAMES_SEARCHED 6

enum cause {
    CAUSE_UNJUDGED,
    CAUSE_OTHER,
    /* Locks are built on these two, so a caller may know better. */
    CAUSE_FUTEX,
    CAUSE_CONDITION,
    CAUSE_PREEMPTION,
    CAUSE_DISK,
    CAUSE_LOCK,
    CAUSE_SLEEP,
    CAUSE_POLL,
    CAUSE_NETWORK,
    CAUSE_PIPE,
    CAUSE_CHILD,
    CAUSE_SIGNAL,
    CAUSE_COUNT
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Parts of the names of functions in the kernel, and in the C library and the runtimes. */
static const struct {
    const char *label;
    const char *const *kernel_words, *const *user_words;
} causes[CAUSE_COUNT] = {
    [CAUSE_OTHER] = {"other"},
    [CAUSE_FUTEX] = {"futex", WORDS("futex"), WORDS("futex")},
    [CAUSE_CONDITION] = {"condition", WORDS("worker_thread", "smpboot_thread_fn", "rescuer_thread"),
                         WORDS("pthread_cond_", "sem_wait", "sem_timedwait", "sem_clockwait",
                               "pthread_barrier_wait", "pthread_join", "pthread_clockjoin",
                               "runtime.notesleep", "runtime.notetsleep")},
    [CAUSE_PREEMPTION] = {NULL,
                          WORDS("schedule_user", "ret_careful", "int_careful", "paranoid_schedule",
                                "_cond_resched", "preempt_schedule", "_sched_yield")},
    [CAUSE_DISK] = {"disk", WORDS("io_schedule", "folio_wait_", "wait_on_page", "lock_page",
                                  "wait_on_buffer", "jbd2_log_wait", "wait_transaction_locked",
                                  "xlog_", "xfs_log_force", "xfs_buf_iowait", "rpc_wait_bit",
                                  "nfs_wait", "request_wait_answer", "balance_dirty_pages",
                                  "submit_bio_wait", "blk_mq_get_tag", "dio_await", "iomap_dio_rw",
                                  "fsync", "sync_file", "wb_wait_for_completion")},
    [CAUSE_LOCK] = {"lock",
                    WORDS("mutex_lock", "rwsem_down", "down_read", "down_write", "futex_lock_pi",
                          "locks_lock_", "flock_lock", "sys_flock", "fcntl_setlk", "semtimedop"),
                    WORDS("lll_lock_wait", "lll_timedlock", "pthread_mutex_", "pthread_rwlock_",
                          "ObjectMonitor::enter", "ObjectMonitor::Enter", "take_gil",
                          "runtime.lock", "lock_contended")},
    [CAUSE_SLEEP] = {"sleep", WORDS("nanosleep"), WORDS("nanosleep")},
    [CAUSE_POLL] = {"poll",
                    WORDS("ep_poll", "epoll_", "do_select", "sys_select", "sys_poll",
                          "poll_schedule_timeout", "io_cqring_wait", "io_getevents"),
                    WORDS("epoll_wait", "epoll_pwait")},
    [CAUSE_NETWORK] = {"network", WORDS("sk_wait_", "sk_stream_wait", "_accept", "stream_connect",
                                        "wait_for_more_packets", "unix_stream_", "unix_dgram_",
                                        "sock_recvmsg", "sock_alloc_send")},
    [CAUSE_PIPE] = {"pipe", WORDS("pipe_read", "pipe_write", "pipe_wait", "fifo_open")},
    [CAUSE_CHILD] = {"child", WORDS("do_wait", "wait_for_vfork")},
    [CAUSE_SIGNAL] = {"signal", WORDS("sigtimedwait", "sigsuspend", "sys_pause", "signalfd_",
                                      "do_signal_stop", "ptrace_stop")},
};

static enum cause judge_location(const struct profile *profile, uint32_t position)
{
    const struct profile_location *location = &profile->locations.items[position];
    bool is_kernels = frame_kind_of(profile, position) == FRAME_KIND_KERNEL;
    for (enum cause cause = CAUSE_COUNT - 1; cause > CAUSE_OTHER; cause--) {
        const char *const *words =
            is_kernels ? causes[cause].kernel_words : causes[cause].user_words;
        for (uint32_t i = 0; words && i < location->line_count; i++) {
            uint32_t function = profile->lines.items[location->first_line + i].function;
            const char *name = profile_text(profile, profile->functions.items[function].name);
            for (const char *const *word = words; *word; word++)
                if (strstr(name, *word))
                    return cause;
        }
    }
    return CAUSE_OTHER;
}

/* `judged` is by location. */
static enum cause judge_sample(const struct profile *profile, const struct profile_sample *sample,
                               uint8_t *judged)
{
    enum cause best = CAUSE_OTHER;
    for (size_t i = 0, user_frames = 0; i < sample->frame_count; i++) {
        uint32_t position = profile->frames.items[sample->first_frame + i];
        user_frames += user_frames || frame_kind_of(profile, position) != FRAME_KIND_KERNEL;
        if (user_frames > USER_FRAMES_SEARCHED)
            break;
        if (!judged[position])
            judged[position] = (uint8_t)judge_location(profile, position);
        enum cause cause = judged[position];
        if (cause == CAUSE_PREEMPTION && i >= PREEMPTION_FRAMES_SEARCHED)
            continue;
        if (cause >= CAUSE_PREEMPTION)
            return cause;
        best = MAX(best, cause);
    }
    return best;
}

static uint32_t relabel(struct profile *profile, uint32_t position, enum cause cause)
{
    struct profile_label_set set = profile->label_sets.items[position];
    AUTO_FREE struct profile_label *labels = allocate(set.label_count + 1, sizeof *labels);
    memcpy(labels, &profile->labels.items[set.first_label], set.label_count * sizeof *labels);
    if (cause != CAUSE_PREEMPTION) {
        labels[set.label_count].key = profile_string(profile, LABEL_WAIT);
        labels[set.label_count++].text = profile_string(profile, causes[cause].label);
    }
    for (uint32_t i = 0; cause == CAUSE_PREEMPTION && i < set.label_count; i++)
        if (strcmp(profile_text(profile, labels[i].key), LABEL_STATE) == 0)
            labels[i].text = profile_string(profile, off_cpu_state_names[OFF_CPU_PREEMPTED]);
    return profile_label_set(profile, labels, set.label_count);
}

void label_waits(struct profile *profile)
{
    const uint32_t waiting = profile_string(profile, off_cpu_state_names[OFF_CPU_BLOCKED]);
    AUTO_FREE uint8_t *judged = allocate(profile->locations.count, sizeof *judged);
    ARRAY_EACH (sample, profile->samples)
        if (profile_label_text(profile, sample->label_set, LABEL_STATE) == waiting)
            sample->label_set =
                relabel(profile, sample->label_set, judge_sample(profile, sample, judged));
}
