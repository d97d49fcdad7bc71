/*
 * The device and inode by which the kernel reports a mapping of a file. On overlayfs they need not
 * be those of stat: once a file is copied up, one tells of the copy and the other of the original,
 * and which does what depends on the kernel's version and on the file's links.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Maps the file behind an O_PATH descriptor, without reading it, and looks. That takes opening it,
 * which a spare thread does: if a server has not answered within a moment, this fails.
 */
bool mapped_id_of(int fd, uint64_t *device, uint64_t *inode);
