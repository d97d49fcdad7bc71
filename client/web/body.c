#include "web/body.h"

#include "base/error.h"
#include "base/file.h"

enum { MUCH = 256 << 10 };

struct trailer {
    size_t start, status;
};

static int pass_on(struct body *body)
{
    TRY(file_write_all(body->fd, body->pending.at, body->pending.len));
    body->passed += body->pending.len;
    buffer_truncate(&body->pending, 0);
    return 0;
}

int body_flush(struct body *body)
{
    return body->pending.len < MUCH ? 0 : pass_on(body);
}

void body_restart(struct body *body)
{
    buffer_truncate(&body->pending, 0);
    body->start = body->passed;
}

int body_finish(struct body *body, int status)
{
    buffer_add(&body->pending, &(struct trailer){body->start, status}, sizeof(struct trailer));
    return pass_on(body);
}

bool body_receive(struct evbuffer *written, int *status)
{
    struct trailer trailer;
    size_t size = evbuffer_get_length(written);
    struct evbuffer *whole = size < sizeof(trailer) ? NULL : evbuffer_new();
    if (!whole)
        return false;
    /* These move chains of bytes, and copy next to nothing. */
    evbuffer_remove_buffer(written, whole, size - sizeof(trailer));
    evbuffer_remove(written, &trailer, sizeof(trailer));
    evbuffer_drain(whole, trailer.start);
    evbuffer_add_buffer(written, whole);
    evbuffer_free(whole);
    *status = (int)trailer.status;
    return true;
}
