#include "tests/unit/unit.h"

#include "agent/symbolizer/capped.h"
#include "compat/clock.h"
#include "compat/memory.h"

#define CAP (64 * MIB)

static bool allocate_bytes(void *size)
{
    AUTO_FREE const char *memory = allocate(*(size_t *)size, 1);
    return !memory[0] && *(size_t *)size;
}

static bool abort_job(__attribute__((unused)) void *context)
{
    abort();
}

static bool hang(__attribute__((unused)) void *context)
{
    return pause();
}

TEST(a_job_reports_its_own_result)
{
    assert_int_equal(run_capped(allocate_bytes, &(size_t){CAP / 2}, CAP, NEVER), CAPPED_DONE);
    assert_int_equal(run_capped(allocate_bytes, &(size_t){0}, CAP, NEVER), CAPPED_GAVE_UP);
}

TEST(a_job_cannot_allocate_its_whole_cap)
{
#ifdef SANITIZED
    skip(); /* the sanitizers need unlimited address space */
#endif
    assert_int_equal(run_capped(allocate_bytes, &(size_t){CAP}, CAP, NEVER), CAPPED_OVER_MEMORY);
}

TEST(a_crash_and_a_hang_end_only_the_job)
{
    assert_int_equal(run_capped(abort_job, NULL, CAP, NEVER), CAPPED_CRASHED);
    assert_int_equal(run_capped(hang, NULL, CAP, monotonic_ns() + 20 * NS_PER_MS),
                     CAPPED_OVER_TIME);
}

RUN_TESTS(cmocka_unit_test(a_job_reports_its_own_result),
          cmocka_unit_test(a_job_cannot_allocate_its_whole_cap),
          cmocka_unit_test(a_crash_and_a_hang_end_only_the_job))
