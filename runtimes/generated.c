#include "runtimes/generated.h"

#include "runtimes/remote.h"

#define SEARCHED_WORDS 160

bool generated_leads_on(const struct runtime_process *process, const struct walk_position *position,
                        const struct memory *stack, struct walk *trial)
{
    struct unwinder *unwinder = process->unwinder;
    const struct generated_code *generated = unwinder->generated;
    const bool uses_frame_pointers = unwinder->uses_frame_pointers;
    unwinder->generated = NULL;
    unwinder->uses_frame_pointers = false;
    walk_by_rules(unwinder, position, stack, trial);
    unwinder->generated = generated;
    unwinder->uses_frame_pointers = uses_frame_pointers;
    /* The first frame of a fiber shows as such only to a walk that may infer. */
    const size_t long_enough = 4;
    return trial->count >= long_enough ||
           (trial->count >= 2 && (trial->end == WALK_ROOT || trial->end == WALK_COPY_ENDED ||
                                  trial->end == WALK_NO_FILE));
}

static bool follows_indirect_call(const struct runtime_process *process, uint64_t pc)
{
    const struct code_range *code =
        process->unwinder->find_code(process->unwinder->context, pc - 1);
    uint64_t target;
    return code && code->image &&
           image_call_before(code->image, pc - code->bias, &target) == INDIRECT_CALL;
}

bool generated_step_by_search(const struct runtime_process *process, const struct memory *stack,
                              struct walk *walk, struct walk *trial)
{
    const struct machine *machine = walk->position.machine;
    const struct registers *own = &walk->position.registers;
    const uint8_t fp = machine->tracked[0];
    uint64_t pc;
    if (machine->has_link_register || machine->word_size != WORD_SIZE)
        return false;
    for (uint64_t slot = own->value[machine->sp], end = slot + SEARCHED_WORDS * WORD_SIZE;
         slot < end && memory_read(stack, slot, WORD_SIZE, &pc); slot += WORD_SIZE) {
        if (!follows_indirect_call(process, pc))
            continue;
        struct walk_position caller = {machine, {pc, own->known & 1U << fp}, true};
        bool has_saved_fp = own->value[fp] == slot - WORD_SIZE;
        caller.registers.value[fp] =
            has_saved_fp ? memory_value(stack, own->value[fp], WORD_SIZE) : own->value[fp];
        register_set(&caller.registers, machine->sp, slot + WORD_SIZE);
        if (generated_leads_on(process, &caller, stack, trial)) {
            walk->position = caller;
            walk->is_inferred = true;
            return true;
        }
    }
    return false;
}
