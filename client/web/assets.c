#include "web/assets.h"

#include "base/embed.h"
#include "base/mem.h"

#define MODULES(_)                                                                             \
    _(main)                                                                                    \
    _(state) _(api) _(dom) _(format) _(colours) _(axis) _(timeline) _(flame) _(table) _(lanes) \
        _(counters) _(summary)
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
