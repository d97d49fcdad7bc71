/* Framing for the control socket: a 4-byte big-endian length, then one protobuf message. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/scope.h"
#include "pmcd.pb-c.h"

/* The words for Report.By, in its order. */
#define REPORT_BY                                                                               \
    "function|module|process|thread|cpu|cgroup|comm|line|host|exe|service|unit|container|time|" \
    "syscall|field"
/* Likewise those of Counts.By and of Filter.Frames, from 1 on. */
#define COUNTS_BY "thread|process|cpu|exe|service|unit|container"
#define FILTER_FRAMES "app|all|native"
#define WIRE_DEFAULT_SOCKET "/run/pmcd/pmcd.sock"

enum {
    WIRE_PROTOCOL = 1,
    WIRE_REVISION = 1,
    WIRE_HEADER = 4,
    WIRE_MAX_REQUEST = 1 << 20,
    WIRE_MAX_REPLY = 16 << 20,
    WIRE_LARGEST_STACK = 1 << 20,    /* the most that Start.stack_bytes can be */
    WIRE_LARGEST_PERF_STACK = 65528, /* and the most of that which perf's own copy can take */
    WIRE_CHUNK = 64 << 10,           /* the size at which large replies are cut */
};

/* Returns a new buffer with the header and the message, or NULL without memory. */
uint8_t *wire_pack(const ProtobufCMessage *message, size_t *size);
uint32_t wire_length(const uint8_t header[WIRE_HEADER]);

/* A reply with the error, as wire_pack makes it. */
uint8_t *wire_pack_error(const struct error *error, size_t *size);
/* Returns the error's code. */
int wire_read_error(const Pmcd__Error *message, struct error *error);

/* $PMCD_SOCKET, or NULL if that names none. */
const char *wire_socket_from_environment(void);
int wire_address(const char *path, struct sockaddr_un *address, struct error *error);
/* Identifies the caller's pid namespace; 0 if /proc cannot tell. */
uint64_t wire_pid_namespace(void);

/* A message of the same type, freed as an unpacked one is; or NULL without memory. */
void *wire_copy(const ProtobufCMessage *message);

static inline void wire_free_reply(Pmcd__Reply *reply)
{
    pmcd__reply__free_unpacked(reply, NULL);
}
DEFINE_CLEANUP(Pmcd__Reply *, wire_free_reply)

static inline ProtobufCBinaryData wire_bytes(const char *text)
{
    return (ProtobufCBinaryData){text ? __builtin_strlen(text) : 0, (uint8_t *)text};
}

/* A message with one member of its `kind` set, valid to the end of the enclosing block. */
#define WIRE_REPLY(KIND, member, value)                                        \
    (&(Pmcd__Reply){.base = PROTOBUF_C_MESSAGE_INIT(&pmcd__reply__descriptor), \
                    .kind_case = PMCD__REPLY__KIND_##KIND,                     \
                    .member = (value)})
#define WIRE_REQUEST(KIND, member, value)                                          \
    (&(Pmcd__Request){.base = PROTOBUF_C_MESSAGE_INIT(&pmcd__request__descriptor), \
                      .kind_case = PMCD__REQUEST__KIND_##KIND,                     \
                      .member = (value)})
/* Makes a VEC a message's repeated field, for as long as that stays as it is. */
#define WIRE_LEND(message, field, list) \
    ((message).field = (list).at, (message).n_##field = (list).len)
/* Sets a Filter's `since` or `until` to a struct time_bound. */
#define WIRE_SET_BOUND(filter, end, bound) \
    ((filter).end##_ns = (bound).ns, (filter).end##_is_offset = (bound).is_offset)
#define WIRE_EMPTY (&(Pmcd__Empty)PMCD__EMPTY__INIT)

/* Where the replies to one request go. A negative result ends the request. */
struct reply_sink {
    int (*send)(void *context, const Pmcd__Reply *reply);
    void *context;
};

static inline int reply_send(const struct reply_sink *sink, const Pmcd__Reply *reply)
{
    return sink->send(sink->context, reply);
}

static inline bool wire_is_exact(const Pmcd__Filter *filter, Pmcd__Report__By key)
{
    for (size_t i = 0; i < filter->n_exact; i++)
        if (filter->exact[i] == key)
            return true;
    return false;
}
