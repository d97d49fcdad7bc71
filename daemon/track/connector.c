#include "track/connector.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/scope.h"

enum { RECEIVE_BUFFER = 16 << 20, MESSAGE_SIZE = 256, BURST = 64, MAX_BURSTS = 1024 };
static const int64_t first_pause = 500 * MILLISECOND, longest_pause = MINUTE;

static int send_choice(int fd, uint32_t choice, uint32_t mark)
{
    uint8_t bytes[NLMSG_HDRLEN + sizeof(struct cn_msg) + sizeof(choice)];
    struct nlmsghdr header = {.nlmsg_len = sizeof(bytes), .nlmsg_type = NLMSG_DONE};
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .ack = mark, .len = sizeof(choice)};
    memcpy(bytes, &header, sizeof(header));
    memcpy(bytes + NLMSG_HDRLEN, &message, sizeof(message));
    memcpy(bytes + NLMSG_HDRLEN + sizeof(message), &choice, sizeof(choice));
    return send(fd, bytes, sizeof(bytes), 0) < 0 ? negative_errno() : 0;
}

static bool unwrap(struct cursor in, struct cn_msg *message, struct proc_event *event)
{
    cursor_take(&in, NLMSG_HDRLEN);
    cursor_copy(&in, message, sizeof(*message));
    cursor_copy(&in, event, sizeof(*event));
    return !in.failed && message->id.idx == CN_IDX_PROC && message->id.val == CN_VAL_PROC;
}

/* The kernel answers within our send(), so the answer is queued by now or never comes. */
static int read_answer(int fd, uint32_t mark)
{
    for (int tries = 0; tries < BURST * MAX_BURSTS; tries++) {
        uint8_t bytes[MESSAGE_SIZE];
        ssize_t size = recv(fd, bytes, sizeof(bytes), 0);
        if (size < 0 && errno != ENOBUFS)
            break;
        struct cn_msg message;
        struct proc_event event;
        if (size > 0 && unwrap(cursor_over(bytes, size), &message, &event) &&
            event.what == PROC_EVENT_NONE && message.ack == mark + 1)
            return -(int)event.event_data.ack.err;
    }
    return -ENOMSG;
}

static int subscribe(struct error *error)
{
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    if (fd < 0)
        return errno == EPROTONOSUPPORT || errno == EAFNOSUPPORT
                   ? fail(error, errno, "the kernel offers no proc connector (%m)")
                   : fail(error, errno, "the proc connector failed: %m");
    int size = RECEIVE_BUFFER;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));

    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    uint32_t mark = (uint32_t)map_hash(getpid(), fd) >> 1;
    int result = bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? negative_errno() : 0;
    result = result ?: send_choice(fd, PROC_CN_MCAST_LISTEN, mark);
    result = result ?: read_answer(fd, mark);
    switch (result) {
    case 0:
        return take_fd(&fd);
    case -EPERM:
        return fail(error, EPERM, "the proc connector needs CAP_NET_ADMIN");
    case -ECONNREFUSED:
        return fail(error, ECONNREFUSED,
                    "the proc connector does not reach this network namespace");
    case -ENOMSG:
        return fail(error, ENOMSG, "the proc connector is silent in this pid or user namespace");
    default:
        return fail(error, -result, "the proc connector failed: %s", strerror(-result));
    }
}

static void plan_retry(struct connector *connector)
{
    connector->retry_pause = MIN(MAX(2 * connector->retry_pause, first_pause), longest_pause);
    connector->retry_at = clock_monotonic() + connector->retry_pause;
}

bool connector_open(struct connector *connector)
{
    int fd = subscribe(&connector->failure);
    if (fd < 0) {
        plan_retry(connector);
        return false;
    }
    connector->fd = fd;
    connector->failure = (struct error){0};
    return connector->has_worked = true;
}

void connector_close(struct connector *connector)
{
    if (connector->fd < 0)
        return;
    /* Older kernels go on building messages until they are told. */
    send_choice(connector->fd, PROC_CN_MCAST_IGNORE, 0);
    scope_close(&connector->fd);
}

bool connector_parse(struct cursor message, struct task_event *event)
{
    struct cn_msg header;
    struct proc_event raw;
    if (!unwrap(message, &header, &raw) || raw.timestamp_ns > INT64_MAX / 4)
        return false;
    /* All but a fork begin with the task's own ids. */
    *event = (struct task_event){.reporter = BY_CONNECTOR,
                                 .time = (int64_t)raw.timestamp_ns,
                                 .tid = raw.event_data.exec.process_pid,
                                 .pid = raw.event_data.exec.process_tgid};
    switch ((uint32_t)raw.what) {
    case PROC_EVENT_FORK:
        event->type = TASK_FORK;
        event->pid = raw.event_data.fork.child_tgid;
        event->tid = raw.event_data.fork.child_pid;
        /* For a thread the connector names the process's parent, not the creator. */
        event->parent_pid =
            event->pid == event->tid ? (uint32_t)raw.event_data.fork.parent_tgid : event->pid;
        event->parent_tid =
            event->pid == event->tid ? (uint32_t)raw.event_data.fork.parent_pid : event->pid;
        return true;
    case PROC_EVENT_EXEC:
        event->type = TASK_EXEC;
        return true;
    case PROC_EVENT_UID:
        event->type = TASK_UID;
        event->value = raw.event_data.id.r.ruid;
        return true;
    case PROC_EVENT_EXIT:
        event->type = TASK_EXIT;
        event->value = raw.event_data.exit.exit_code;
        return true;
    default:
        return false;
    }
}

bool connector_drain(struct connector *connector, task_event_list *events)
{
    uint8_t bytes[BURST][MESSAGE_SIZE];
    struct sockaddr_nl senders[BURST];
    struct iovec parts[BURST];
    struct mmsghdr messages[BURST];
    bool overflowed = false;

    for (int burst = 0; connector->fd >= 0 && burst < MAX_BURSTS; burst++) {
        for (int i = 0; i < BURST; i++) {
            parts[i] = (struct iovec){bytes[i], MESSAGE_SIZE};
            messages[i].msg_hdr = (struct msghdr){.msg_name = &senders[i],
                                                  .msg_namelen = sizeof(senders[i]),
                                                  .msg_iov = &parts[i],
                                                  .msg_iovlen = 1};
        }
        int count = recvmmsg(connector->fd, messages, BURST, 0, NULL);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (count < 0 && errno != ENOBUFS) {
            error_set(&connector->failure, negative_errno(), "the proc connector failed: %m");
            connector_close(connector);
            plan_retry(connector);
        }
        overflowed |= count < 0;
        for (int i = 0; i < count; i++) {
            struct task_event event;
            if (senders[i].nl_pid == 0 && /* only the kernel's */
                connector_parse(cursor_over(bytes[i], messages[i].msg_len), &event))
                vec_add(events, event);
        }
        if (count >= 0 && count < BURST)
            break;
    }
    return overflowed;
}
