#include "push/content.h"

#define vec_pad(v, wanted)      \
    while ((v)->len < (wanted)) \
    vec_add(v, 0)

/* A row is the day, a hash, and the bytes that the hash is of. */
static size_t begin_row(struct content *content, struct buffer *out)
{
    size_t start = out->len;
    buffer_add_value(out, uint16_t, content->day);
    buffer_add_value(out, uint64_t, 0);
    return start;
}

/* The last `unhashed` bytes are left out of the hash. */
static uint64_t end_row(struct content *content, enum table table, size_t start, size_t unhashed)
{
    struct buffer *out = &content->shipper->rows[table];
    size_t body = start + sizeof(uint16_t) + sizeof(uint64_t);
    uint64_t hash = shipper_hash(content->shipper, out->at + body, out->len - body - unhashed);
    memcpy(out->at + body - sizeof(hash), &hash, sizeof(hash));
    if (!sent_is_new(&content->shipper->sent, table, hash, content->day))
        buffer_truncate(out, start);
    return hash;
}

static uint64_t add_frame(struct content *content, uint32_t index)
{
    uint64_t *hash = &content->by_location.at[index];
    if (*hash)
        return *hash;
    const struct location *location = &content->profile->locations.at[index];
    struct buffer *out = &content->shipper->rows[FRAMES];
    size_t start = begin_row(content, out);
    rowbinary_add_text(out, profile_text(content->profile, location->function));
    rowbinary_add_text(out, profile_text(content->profile, location->module));
    rowbinary_add_text(out, profile_text(content->profile, location->source));
    buffer_add_value(out, uint32_t, location->line);
    buffer_add_value(out, uint8_t, location->in_kernel);
    buffer_add_value(out, uint8_t, location->is_inlined);
    size_t old_end = out->len;
    if (content->shipper->inserter.has_old_tables)
        return *hash = end_row(content, FRAMES, start, 0);
    rowbinary_add_text(out, language_name(location->language) ?: "");
    buffer_add_value(out, uint8_t, location->is_runtime);
    buffer_add_value(out, uint32_t, location->start_line);
    /* Any other frame keeps the hash that release 1 gives it, so that all hosts share its stacks.
     */
    bool is_plain = !location->language && !location->is_runtime;
    return *hash = end_row(content, FRAMES, start, is_plain ? out->len - old_end : 0);
}

/* The node, or else its nearest caller that the tables can hold. In old ones, an application frame
 * would pass for native code. */
static uint32_t next_shipped(const struct content *content, uint32_t node)
{
    while (content->shipper->inserter.has_old_tables && node &&
           profile_location(content->profile, node)->language)
        node = content->profile->nodes.at[node].parent;
    return node;
}

static uint64_t add_stack(struct content *content, uint32_t leaf)
{
    const struct node *nodes = content->profile->nodes.at;
    content->chain.len = 0;
    for (uint32_t node = leaf; node; node = next_shipped(content, nodes[node].parent))
        vec_add(&content->chain, add_frame(content, nodes[node].location));
    struct buffer *out = &content->shipper->rows[STACKS];
    size_t start = begin_row(content, out), count = content->chain.len;
    rowbinary_add_length(out, count);
    char *frames = buffer_extend(out, count * sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        memcpy(frames + i * sizeof(uint64_t), &content->chain.at[count - 1 - i], sizeof(uint64_t));
    return end_row(content, STACKS, start, 0);
}

struct content_hashes content_add(struct content *content, uint32_t node)
{
    const struct profile *profile = content->profile;
    vec_pad(&content->by_location, profile->locations.len);
    vec_pad(&content->by_node, profile->nodes.len);
    node = next_shipped(content, node) ?: node;
    uint64_t *stack = &content->by_node.at[node];
    *stack = *stack ?: add_stack(content, node);
    return (struct content_hashes){*stack, add_frame(content, profile->nodes.at[node].location)};
}

void content_release(struct content *content)
{
    vec_free(&content->by_location);
    vec_free(&content->by_node);
    vec_free(&content->chain);
}
