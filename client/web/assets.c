#include "web/assets.h"

#include "base/embed.h"
#include "base/mem.h"

/* clang-format off */
#define MODULES(_) \
    _(api) _(axis) _(changes) _(colours) _(controls) _(counters) _(curve) _(details) _(dom) _(flame) \
    _(format) _(header) _(lanes) _(legend) _(main) _(names) _(range) _(recordings) _(series) \
    _(state) _(status) _(summary) _(table) _(timeline) _(times) _(tree) _(views)
/* clang-format on */
#define EMBED_MODULE(name) EMBED(page_##name, "client/web/page/" #name ".js");
#define LIST_MODULE(name) {"/" #name ".js", "text/javascript; charset=utf-8", page_##name},

EMBED(page_index, "client/web/page/index.html");
EMBED(page_style, "client/web/page/style.css");
EMBED(page_icon, "client/web/page/icon.svg");
MODULES(EMBED_MODULE)

static const struct asset assets[] = {{"/", "text/html; charset=utf-8", page_index},
                                      {"/style.css", "text/css; charset=utf-8", page_style},
                                      {"/icon.svg", "image/svg+xml", page_icon},
                                      MODULES(LIST_MODULE)};

const struct asset *assets_find(const char *path)
{
    for (size_t i = 0; i < LENGTH(assets); i++)
        if (strcmp(assets[i].path, path) == 0)
            return &assets[i];
    return NULL;
}
