/* System calls. Each becomes a sample as it returns, when the thread's stack is still the same. */
#pragma once

#include "bpf/tracing.bpf.h"

SEC("raw_tp/sys_enter")
int pmcd_call(struct bpf_raw_tracepoint_args *context)
{
    const struct capture_settings *set = own_settings();
    struct traced_thread *thread = set ? thread_of_current(set) : NULL;
    if (!thread || traced_pid(bpf_get_current_task_btf()) == set->daemon_pid)
        return 0;
    thread->call = (int64_t)context->args[1];
    thread->call_began = (int64_t)bpf_ktime_get_ns();
    return 0;
}

SEC("raw_tp/sys_exit")
int pmcd_return(struct bpf_raw_tracepoint_args *context)
{
    enum { LAST_ERRNO = 4095 };
    struct traced_thread *thread = thread_of(bpf_get_current_task_btf());
    if (!thread || !thread->call_began)
        return 0;
    int64_t length = (int64_t)bpf_ktime_get_ns() - thread->call_began,
            result = (int64_t)context->args[1];
    thread->call_began = 0;
    struct output output;
    if (!trace_begin(&output, context, CAPTURE_CALL))
        return 0;
    union capture_detail *detail = &output.scratch->piece.detail;
    detail->call.number = thread->call;
    detail->call.length = length;
    detail->call.error = result < 0 && result >= -LAST_ERRNO ? -result : 0;
    trace_copy_stack(&output);
    trace_end(&output);
    return 0;
}
