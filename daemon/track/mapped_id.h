/*
 * The device and inode by which the kernel reports a mapping of a file. On overlayfs they need not
 * be those of stat: once a file is copied up, one tells of the copy and the other of the original,
 * and which does what depends on the kernel's version and on the file's links.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * If the file behind an O_PATH descriptor is on overlayfs, maps it, without reading it, and looks.
 * Even its filesystem's type can take a server's answer, so a spare thread does all that, and this
 * fails if it takes more than a moment. For one calling thread.
 */
bool mapped_id_of(int fd, uint64_t *device, uint64_t *inode);
