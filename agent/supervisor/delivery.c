#include "agent/supervisor/delivery.h"

static void start_shippers(void *context)
{
    struct delivery *delivery = context;
    struct shared *shared = delivery->shared;
    loop_set_timer(&shared->loop, dispatch_run(shared->destinations->dispatch), start_shippers,
                   delivery);
}

static void on_child_exit(void *context, const struct child_exit *child)
{
    struct delivery *delivery = context;
    struct shared *shared = delivery->shared;
    if (child->pid == delivery->fetcher) {
        delivery->fetcher = 0;
    } else if (dispatch_reaped(shared->destinations->dispatch, child->pid, child->wait_status)) {
        loop_set_timer(&shared->loop, 0, start_shippers, delivery);
        delivery->on_shipper_exit(delivery->context);
    }
}

void delivery_listen(struct delivery *delivery)
{
    loop_watch_children(&delivery->shared->loop, on_child_exit, delivery);
}

void delivery_ship(struct delivery *delivery)
{
    dispatch_kick(delivery->shared->destinations->dispatch);
    loop_set_timer(&delivery->shared->loop, 0, start_shippers, delivery);
}

void delivery_fetch(struct delivery *delivery)
{
    if (delivery->fetcher <= 0)
        delivery->fetcher =
            symbolizer_start_fetcher(delivery->shared->destinations->storage.symbolizer);
}
