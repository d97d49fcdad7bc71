#include "web/body.h"

#include "base/error.h"
#include "base/file.h"

enum { MUCH = 256 << 10 };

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

int body_finish(struct body *body)
{
    int result = pass_on(body);
    buffer_free(&body->pending);
    return result;
}
