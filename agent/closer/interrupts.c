#include "agent/closer/interrupts.h"

#include "agent/closer/convert.h"

/* Parts of names, from Linux 2.6.32 on: kernel/softirq.c, kernel/irq/, kernel/smp.c and each
 * architecture's entry code. */
static const char *const interrupt_words[] = {"softirq",
                                              "irq_exit",
                                              "do_IRQ",
                                              "_interrupt",
                                              "sysvec_",
                                              "handle_irq",
                                              "el1h_64_irq",
                                              "smp_call_function_queue",
                                              "sched_ttwu_pending",
                                              NULL};
/* kernel/sched/idle.c, init/main.c and each architecture's smpboot.c. */
static const char *const idle_loop_words[] = {"cpu_startup_entry", "do_idle",   "cpu_idle",
                                              "start_secondary",   "rest_init", NULL};
/* drivers/idle/, drivers/cpuidle/, drivers/acpi/processor_idle.c, and Xen's call. */
static const char *const idling_words[] = {"idle", "halt", "mwait", "cstate", "sched_op", NULL};

static bool has_word(const char *const *names, size_t count, const char *const *words)
{
    for (size_t i = 0; i < count; i++)
        for (const char *const *word = words; *word; word++)
            if (strstr(names[i], *word))
                return true;
    return false;
}

enum idle_verdict judge_idle_stack(const char *const *names, size_t count, bool sees_whole_host)
{
    if (count == 0)
        return IDLE_IDLING;
    /* RHEL 6 gives no callers. */
    if (count == 1 && !has_word(names, 1, idle_loop_words))
        return has_word(names, 1, idling_words) ? IDLE_IDLING
               : sees_whole_host                ? IDLE_INTERRUPTED
                                                : IDLE_OTHER_TASK;
    if (!sees_whole_host && !has_word(names, count, idle_loop_words))
        return IDLE_OTHER_TASK;
    return has_word(names, count, interrupt_words) ? IDLE_INTERRUPTED : IDLE_IDLING;
}

typedef ARRAY(const char *) name_list;

/* None if the kernel's names could not be read. */
static void list_names(const struct profile *profile, const struct profile_sample *sample,
                       name_list *names)
{
    names->count = 0;
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct profile_location *location =
            &profile->locations.items[profile->frames.items[sample->first_frame + i]];
        if (!location->line_count || location->is_placeholder)
            continue;
        /* Not what is inlined into it: the idle loop has code about softirqs in it. */
        uint32_t function =
            profile->lines.items[location->first_line + location->line_count - 1].function;
        ARRAY_PUSH(*names, profile_text(profile, profile->functions.items[function].name));
    }
}

static void count_again(const struct closer_job *job, struct stack_count *count,
                        enum idle_verdict verdict)
{
    struct window *window = job->window;
    struct process idle = {0};
    if (verdict == IDLE_IDLING) {
        window->tally.surplus += count->count;
    } else if (verdict == IDLE_OTHER_TASK) {
        struct stack_key key = {window_marker(window, FILE_OUTSIDE), 0, STACK_OUTSIDE,
                                .event = count->key.event};
        key.label_set = window_label_set_of(window, 0, NULL);
        window_recount(window, count, key);
    } else if (describe_idle_task(job->describer, &idle)) {
        struct stack_key key = count->key;
        key.label_set = window_label_set_of(window, 1, &(struct task){.process = &idle});
        key.completeness = STACK_WHOLE;
        window_recount(window, count, key);
    } else {
        window->tally.excluded += count->count;
    }
}

void count_interrupts(const struct closer_job *job, const struct symbolizer_files *files)
{
    struct profile profile = {0};
    convert_maybe_idle(job->window, &profile);
    if (profile.samples.count)
        symbolizer_name_profile(job->storage->symbolizer, &profile, files, job->symbolizer_deadline,
                                &(struct symbolizer_tally){0});
    name_list names = {0};
    for (size_t i = 0, judged = 0; judged < profile.samples.count; i++) {
        struct stack_count *count = &job->window->counts.items[i];
        if (count->key.completeness != STACK_MAYBE_IDLE)
            continue;
        list_names(&profile, &profile.samples.items[judged++], &names);
        count_again(job, count, judge_idle_stack(names.items, names.count, job->sees_whole_host));
    }
    ARRAY_FREE(names);
    profile_free(&profile);
}
