#include "wire/wire.h"

#include <endian.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"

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

Pmcd__Error__Code wire_code_from_errno(int negative_errno)
{
    for (size_t i = 0; i < LENGTH(codes); i++)
        if (codes[i].errno_value == -negative_errno)
            return codes[i].code;
    return PMCD__ERROR__CODE__FAILED;
}

int wire_code_to_errno(Pmcd__Error__Code code)
{
    for (size_t i = 0; i < LENGTH(codes); i++)
        if (codes[i].code == code)
            return codes[i].errno_value;
    return EIO;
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
