#include "wire/wire.h"

#include <endian.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"

/* The first row of a code is the errno that it comes back as. */
static const struct {
    Pmcd__Error__Code code;
    int errno_value;
} codes[] = {
    {PMCD__ERROR__CODE__INVALID, EINVAL},       {PMCD__ERROR__CODE__INVALID, EBADMSG},
    {PMCD__ERROR__CODE__NOT_FOUND, ENOENT},     {PMCD__ERROR__CODE__NOT_FOUND, ESRCH},
    {PMCD__ERROR__CODE__DENIED, EACCES},        {PMCD__ERROR__CODE__DENIED, EPERM},
    {PMCD__ERROR__CODE__BUSY, EBUSY},           {PMCD__ERROR__CODE__BUSY, EMFILE},
    {PMCD__ERROR__CODE__UNSUPPORTED, ENOTSUP},  {PMCD__ERROR__CODE__TOO_LARGE, EMSGSIZE},
    {PMCD__ERROR__CODE__NOT_RUNNING, EALREADY},
};

uint8_t *wire_pack(const ProtobufCMessage *message, size_t *size)
{
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *bytes = malloc(WIRE_HEADER + length);
    if (!bytes)
        return NULL;
    memcpy(bytes, &(uint32_t){htobe32(length)}, WIRE_HEADER);
    *size = WIRE_HEADER + protobuf_c_message_pack(message, bytes + WIRE_HEADER);
    return bytes;
}

void *wire_copy(const ProtobufCMessage *message)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = wire_pack(message, &size);
    return bytes ? protobuf_c_message_unpack(message->descriptor, NULL, size - WIRE_HEADER,
                                             bytes + WIRE_HEADER)
                 : NULL;
}

uint32_t wire_length(const uint8_t header[WIRE_HEADER])
{
    uint32_t length;
    memcpy(&length, header, sizeof(length));
    return be32toh(length);
}

static Pmcd__Error__Code code_from_errno(int negative_errno)
{
    for (size_t i = 0; i < LENGTH(codes); i++)
        if (codes[i].errno_value == -negative_errno)
            return codes[i].code;
    return PMCD__ERROR__CODE__FAILED;
}

static int code_to_errno(Pmcd__Error__Code code)
{
    for (size_t i = 0; i < LENGTH(codes); i++)
        if (codes[i].code == code)
            return codes[i].errno_value;
    return EIO;
}

uint8_t *wire_pack_error(const struct error *error, size_t *size)
{
    AUTO_FREE char *sentence = text_clean(ERROR_TEXT(error)), *cause = text_clean(error->cause),
                   *cure = text_clean(error->cure);
    Pmcd__Error message = PMCD__ERROR__INIT;
    message.code = code_from_errno(error->code);
    message.message = sentence;
    message.cause = cause;
    message.cure = cure;
    return wire_pack(&WIRE_REPLY(ERROR, error, &message)->base, size);
}

int wire_read_error(const Pmcd__Error *message, struct error *error)
{
    /* Release 1 sends only the whole sentence. */
    return fail(error, code_to_errno(message->code), "%s" CURE "%s",
                *message->cause ? message->cause : message->message, message->cure);
}

const char *wire_socket_from_environment(void)
{
    const char *path = secure_getenv("PMCD_SOCKET");
    return path && *path ? path : NULL;
}

int wire_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);
    if (!length || length >= sizeof(address->sun_path))
        return fail(error, EINVAL, "a socket path must have 1 to %zu bytes, and '%s' has %zu",
                    sizeof(address->sun_path) - 1, path, length);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return 0;
}

uint64_t wire_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
